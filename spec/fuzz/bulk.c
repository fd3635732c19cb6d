/* The input is the reply to a bulk request of three patches: a byte for its status, and its body.
 * A patch goes on only if it was certainly not applied, and a request that follows is smaller. */
#include "cosmos/bulk.h"
#include "fuzz.h"

enum { COUNT = 3 };

static void answer(trb_reply *reply, trb_text input) {
    reply->sent = true;
    reply->state = TRB_REPLY_COMPLETE;
    reply->status = 200 + (unsigned char)input.data[0];
    trb_buffer_add(&reply->body, trb_text_after(input, 1));
}

static void check_fates(trb_exchange *exchange, trb_text body) {
    size_t seen = 0, again = 0;
    trb_batch_result result;
    trb_outcome outcome;
    for (trb_json_reader list = trb_batch_results(body); trb_batch_take_result(&list, &result);
         seen++) {
        trb_bulk_fate fate = trb_bulk_fate_of_one(exchange, &result, &outcome);
        again += fate == TRB_BULK_AGAIN;
        REQUIRE((fate == TRB_BULK_APPLIED) == (result.status / 100 == 2));
        if (fate == TRB_BULK_FAILED)
            REQUIRE(outcome.error.code != TRB_OK &&
                    !trb_text_has_control(trb_text_of(outcome.error.message)));
        else REQUIRE(!outcome.maybe_applied && result.status < 500 && result.status != 408);
    }
    REQUIRE(seen == COUNT && again < COUNT);
}

FUZZ_TARGET {
    if (input.size == 0) return;
    trb_error error;
    trb_account *account;
    trb_account_options options = {.endpoint = TRB_TEXT("https://a.example"),
                                   .credential = TRB_RESOURCE_TOKEN,
                                   .secret = TRB_TEXT("secret")};
    trb_operation operation = {.kind = TRB_BULK,
                               .target = &(trb_target){.range_id = "0"},
                               .count = COUNT,
                               .never_resend = true};
    REQUIRE(trb_account_new(&options, &account, &error) == TRB_OK);
    REQUIRE(trb_account_container(account, TRB_TEXT("d"), TRB_TEXT("c"), &operation.container,
                                  &error) == TRB_OK);
    trb_exchange *exchange = trb_exchange_new(account, &(trb_retry_policy){0, 0, 0.01, 1}, 30);
    REQUIRE(trb_exchange_begin(exchange, &operation, 0, &error) == TRB_OK);
    REQUIRE(trb_exchange_request(exchange, (trb_time){0}));
    answer(trb_exchange_reply(exchange), input);
    REQUIRE(trb_exchange_advance(exchange, (trb_time){0}).action == TRB_FINISH);

    const trb_outcome *outcome = trb_exchange_outcome(exchange);
    if (outcome->error.code == TRB_OK) check_fates(exchange, trb_text_after(input, 1));
    else REQUIRE(!outcome->maybe_applied || trb_bulk_fate_of_all(exchange) == TRB_BULK_FAILED);
    trb_exchange_free(exchange);
    trb_account_release(account);
}
