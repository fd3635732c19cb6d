/* The exchange under a clock that the test moves, for rules that take minutes or need Azure's
 * names. */
#include "harness.h"

#define ACCOUNT                                                                                    \
    "HTTP/1.1 200 "                                                                                \
    "OK\r\n\r\n{\"writableLocations\":[{\"name\":\"West\",\"databaseAccountEndpoint\":\"https://"  \
    "west.example/"                                                                                \
    "\"}],\"readableLocations\":[{\"name\":\"East\",\"databaseAccountEndpoint\":\"https://"        \
    "east.example/\"},{\"name\":\"Plain\",\"databaseAccountEndpoint\":\"http://localhost/\"}]}"
#define FOUND "HTTP/1.1 200 OK\r\n\r\n{}"
#define FAILING "HTTP/1.1 503 Unavailable\r\n\r\n"

static trb_account *account;
static trb_exchange *exchange;
static trb_time now;

static void open_account(trb_account_options options) {
    trb_error error;
    options.endpoint = TRB_TEXT("https://acct.documents.azure.com:443/");
    options.secret = TRB_TEXT("AAAA");
    now = (trb_time){1000, 1700000000};
    assert_ok(trb_account_new(&options, &account, &error));
}

static int close_account(void **state) {
    (void)state;
    trb_exchange_free(exchange);
    exchange = NULL;
    trb_account_release(account);
    return 0;
}

static void begin_read(int seconds_later) {
    trb_error error;
    trb_operation operation = {.kind = TRB_READ_DATABASE, .database_id = TRB_TEXT("db")};
    now.monotonic += seconds_later;
    now.wall += seconds_later;
    trb_exchange_free(exchange);
    exchange = trb_exchange_new(account, &trb_default_retry_policy, now.monotonic + 30);
    assert_ok(trb_exchange_begin(exchange, &operation, now.monotonic, &error));
}

static void expect_request(const char *url, const char *reply) {
    trb_step step;
    while ((step = trb_exchange_advance(exchange, now)).action == TRB_WAIT)
        now.monotonic += step.seconds + 1e-9;
    assert_int_equal(step.action, TRB_SEND);
    assert_string_equal(trb_exchange_request(exchange, now)->url.data, url);
    answer(exchange, reply);
}

static void expect_ending(trb_status code) {
    assert_int_equal(trb_exchange_advance(exchange, now).action, TRB_FINISH);
    assert_int_equal(trb_exchange_outcome(exchange)->error.code, code);
}

TEST(finds_the_regions_while_the_global_name_is_down_and_never_leaves_tls) {
    const trb_text preferred[] = {TRB_TEXT("Plain"), TRB_TEXT("East")};
    open_account(
        (trb_account_options){.preferred_regions = preferred, .preferred_region_count = 2});
    begin_read(0);
    expect_request("https://acct.documents.azure.com/", FAILING);
    expect_request("https://acct-plain.documents.azure.com/", ACCOUNT);
    expect_request("https://east.example/dbs/db", FOUND);
    expect_ending(TRB_OK);
}

TEST(returns_to_a_region_after_a_minute_and_reads_the_account_after_five) {
    const trb_text preferred[] = {TRB_TEXT("east")};
    open_account(
        (trb_account_options){.preferred_regions = preferred, .preferred_region_count = 1});
    begin_read(0);
    expect_request("https://acct.documents.azure.com/", ACCOUNT);
    expect_request("https://east.example/dbs/db", FAILING);
    expect_request("https://west.example/dbs/db", FOUND);
    begin_read(58);
    expect_request("https://west.example/dbs/db", FOUND);
    begin_read(3);
    expect_request("https://east.example/dbs/db", FOUND);
    begin_read(240);
    expect_request("https://acct.documents.azure.com/", ACCOUNT);
}

TEST(asks_for_a_token_five_minutes_before_it_expires) {
    trb_error error;
    open_account((trb_account_options){.credential = TRB_ENTRA_TOKEN});
    assert_ok(trb_credential_set_token(&account->credential, TRB_TEXT("t"), now.wall + 3600, 0,
                                       now.wall, &error));
    begin_read(3299);
    assert_false(trb_credential_is_due(&account->credential, now.wall));
    begin_read(1);
    assert_true(trb_credential_is_due(&account->credential, now.wall));
    assert_int_equal(trb_exchange_advance(exchange, now).action, TRB_SEND);
    begin_read(300);
    assert_int_equal(trb_exchange_advance(exchange, now).action, TRB_AUTHORIZE);
}

TEST(keeps_a_verdict_that_arrived_with_a_cancel) {
    open_account((trb_account_options){0});
    begin_read(0);
    expect_request("https://acct.documents.azure.com/dbs/db", FOUND);
    trb_exchange_interrupt(exchange, &(trb_error){.code = TRB_CANCELLED});
    expect_ending(TRB_OK);
}

TEST(jitters_each_pause_between_half_and_all_of_a_doubling_delay) {
    for (int retry = 0; retry < 40; retry++) {
        double ceiling = retry < 6 ? 0.025 * (1 << retry) : 1, least = ceiling, most = 0;
        for (int tick = 0; tick < 1000; tick++) {
            double pause = trb_backoff(&trb_default_retry_policy, retry, 5 + tick * 1e-6);
            least = pause < least ? pause : least;
            most = pause > most ? pause : most;
        }
        assert_true(least >= 0.5 * ceiling && least < 0.55 * ceiling && most > 0.95 * ceiling &&
                    most <= ceiling);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(
            finds_the_regions_while_the_global_name_is_down_and_never_leaves_tls, close_account),
        cmocka_unit_test_teardown(
            returns_to_a_region_after_a_minute_and_reads_the_account_after_five, close_account),
        cmocka_unit_test_teardown(asks_for_a_token_five_minutes_before_it_expires, close_account),
        cmocka_unit_test_teardown(keeps_a_verdict_that_arrived_with_a_cancel, close_account),
        cmocka_unit_test(jitters_each_pause_between_half_and_all_of_a_doubling_delay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
