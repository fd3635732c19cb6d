/* The input is every reply to one operation, which its first byte picks: HTTP, Cosmos's headers,
 * error bodies, regions, container properties and batch results. The exchange ends, never sends a
 * patch again after a non-verdict, and says one printable line. */
#include "cosmos/batch.h"
#include "cosmos/exchange.h"
#include "fuzz.h"
#include "http/wire.h"

static void answer(trb_reply *reply, trb_text bytes) {
    trb_wire_reader reader = {0};
    reply->sent = true;
    trb_wire_feed(&reader, reply, (trb_text){bytes.data, bytes.size / 2});
    trb_wire_feed(&reader, reply, trb_text_after(bytes, bytes.size / 2));
    trb_wire_closed(&reader, reply);
    trb_wire_reset(&reader);
}

FUZZ_TARGET {
    if (input.size == 0) return;
    trb_error error;
    trb_account *account;
    trb_text region = TRB_TEXT("west");
    trb_account_options options = {.endpoint = TRB_TEXT("https://a.example"),
                                   .credential = TRB_RESOURCE_TOKEN,
                                   .secret = TRB_TEXT("secret"),
                                   .preferred_regions = &region,
                                   .preferred_region_count = 1};
    trb_operation operation = {
        .kind = (trb_operation_kind)((unsigned char)input.data[0] % TRB_OPERATION_COUNT),
        .item_id = TRB_TEXT("1")};
    if (trb_operation_is_raw(operation.kind)) {
        operation.method = operation.kind == TRB_RAW_READ ? TRB_TEXT("GET") : TRB_TEXT("DELETE");
        operation.path = TRB_TEXT("/dbs/d");
    }
    REQUIRE(trb_account_new(&options, &account, &error) == TRB_OK);
    REQUIRE(trb_account_container(account, TRB_TEXT("d"), TRB_TEXT("c"), &operation.container,
                                  &error) == TRB_OK);
    trb_exchange *exchange = trb_exchange_new(account, &(trb_retry_policy){2, 2, 0.01, 1}, 30);
    REQUIRE(trb_exchange_begin(exchange, &operation, 0, &error) == TRB_OK);

    const trb_outcome *outcome = trb_exchange_outcome(exchange);
    trb_time now = {0};
    trb_step step;
    for (int steps = 0; (step = trb_exchange_advance(exchange, now)).action != TRB_FINISH;
         steps++) {
        REQUIRE(steps < 1000 && !(operation.kind == TRB_PATCH_ITEM && outcome->maybe_applied));
        if (step.action == TRB_WAIT) now.monotonic += step.seconds + 1e-9;
        else if (step.action == TRB_QUEUE)
            now.monotonic += trb_exchange_take_turn(exchange, true, now.monotonic) + 1e-9;
        else if (trb_exchange_request(exchange, now))
            answer(trb_exchange_reply(exchange), trb_text_after(input, 1));
    }
    REQUIRE(!trb_text_has_control(trb_text_of(outcome->error.message)));
    bool deleted[2];
    trb_batch_read(trb_buffer_text(&trb_exchange_reply(exchange)->body), deleted,
                   TRB_COUNT(deleted));
    trb_exchange_free(exchange);
    trb_account_release(account);
}
