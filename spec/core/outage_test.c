/* Calls side by side against a scripted service, under a clock that the test moves. */
#include <math.h>
#include <stdio.h>

#include "cosmos/hedge.h"
#include "harness.h"

#define OK "HTTP/1.1 200 OK\r\netag: 1\r\n\r\n{}"
#define FAILING "HTTP/1.1 503 Unavailable\r\n\r\n"
#define NOT_HERE "HTTP/1.1 403 Forbidden\r\nx-ms-substatus: 3\r\n\r\n"
#define REGION(name) "{\"name\":\"" name "\",\"databaseAccountEndpoint\":\"https://" name ".test\"}"
#define READABLE REGION("west") "," REGION("east") "," REGION("north")
#define ACCOUNT(writer, more)                                                                      \
    "HTTP/1.1 200 OK\r\n\r\n{" more                                                                \
    "\"writableLocations\":[" REGION(writer) "],\"readableLocations\":[" READABLE "]}"
#define BY_PARTITION "\"enablePerPartitionFailoverBehavior\":true,"

enum { MOST_CALLS = 64 };
static const double TICK = 0.005;

typedef struct {
    trb_exchange *exchange;
    char key[16];
    const trb_request *request; /* under way */
    double sent_at;
    double ended_at; /* 0 until then */
} call;

/* Gives the reply's text, or NULL to refuse the connection. */
typedef const char *service(const call *asking);

static trb_account *account;
static trb_container *container;
static trb_retry_policy policy;
static call calls[MOST_CALLS];
static int call_count, requests;
static double now, latency;

static void open_account(const char *endpoint, const char *preferred) {
    trb_error error;
    trb_text region = trb_text_of(preferred ? preferred : "");
    trb_account_options options = {.endpoint = trb_text_of(endpoint),
                                   .secret = TRB_TEXT("AAAA"),
                                   .preferred_regions = &region,
                                   .preferred_region_count = preferred != NULL};
    assert_ok(trb_account_new(&options, &account, &error));
    assert_ok(trb_account_container(account, TRB_TEXT("db"), TRB_TEXT("c"), &container, &error));
    policy = trb_default_retry_policy;
    now = TICK;
    latency = requests = 0;
}

static int close_account(void **state) {
    (void)state;
    while (call_count > 0) trb_exchange_free(calls[--call_count].exchange);
    trb_account_release(account);
    return 0;
}

static call *begin(trb_operation_kind kind, int key, double timeout) {
    trb_error error;
    assert_true(call_count < MOST_CALLS);
    call *made = &calls[call_count++];
    *made = (call){.exchange = trb_exchange_new(account, &policy, now + timeout)};
    (void)snprintf(made->key, sizeof made->key, "%d", key);
    trb_operation operation = {.kind = kind,
                               .container = container,
                               .item_id = TRB_TEXT("a"),
                               .partition_key = trb_text_of(made->key)};
    assert_ok(trb_exchange_begin(made->exchange, &operation, now, &error));
    return made;
}

static void serve(call *one, service *reply_to) {
    trb_reply *reply = trb_exchange_reply(one->exchange);
    double waited = now - one->sent_at;
    if (waited >= latency) {
        const char *text = reply_to(one);
        if (text) answer(one->exchange, text);
        else trb_reply_fail(reply, TRB_REPLY_BROKEN, "refused");
    } else if (waited >= fmin(one->request->patience, one->request->timeout)) {
        reply->sent = true;
        trb_reply_fail(reply, TRB_REPLY_TIMED_OUT, "silent");
    } else {
        return;
    }
    one->request = NULL;
}

static void step(call *one, service *reply_to) {
    trb_time time = {now, 1700000000};
    if (one->request) serve(one, reply_to);
    if (one->request || one->ended_at > 0) return;
    trb_action action = trb_exchange_advance(one->exchange, time).action;
    if (action == TRB_FINISH) one->ended_at = now;
    if (action == TRB_STAND_BY) trb_exchange_take_turn(one->exchange, false, now);
    if (action != TRB_SEND) return;
    one->request = trb_exchange_request(one->exchange, time);
    one->sent_at = now;
    requests++;
}

static void play(double seconds, service *reply_to) {
    for (int tick = 0; tick < seconds / TICK; tick++) {
        for (int i = 0; i < call_count; i++) step(&calls[i], reply_to);
        now += TICK;
    }
}

static const trb_outcome *ended(const call *one, trb_status code) {
    assert_true(one->ended_at > 0);
    assert_int_equal(trb_exchange_outcome(one->exchange)->error.code, code);
    return trb_exchange_outcome(one->exchange);
}

static bool is_at(const call *asking, const char *host) {
    return asking->request && strcmp(asking->request->endpoint.host, host) == 0;
}

static bool asks_for_account(const call *asking) {
    return !strstr(asking->request->url.data, "/dbs");
}

static const char *healthy(const call *asking) {
    return asks_for_account(asking) ? ACCOUNT("west", "") : OK;
}

static const char *failing(const call *asking) {
    (void)asking;
    return FAILING;
}

static const char *unreachable(const call *asking) {
    (void)asking;
    return NULL;
}

static const char *failing_over(const call *asking) {
    if (asks_for_account(asking)) return now < 20 ? ACCOUNT("west", "") : ACCOUNT("east", "");
    return now >= 20 && is_at(asking, "east.test") ? OK : NOT_HERE;
}

static const char *failing_for_odd_keys(const call *asking) {
    return asking->key[strlen(asking->key) - 1] % 2 ? FAILING : OK;
}

static const char *home_of_odd_keys = "north.test";

static const char *odd_keys_moved(const call *asking) {
    if (asks_for_account(asking)) return ACCOUNT("west", BY_PARTITION);
    bool is_odd = asking->key[strlen(asking->key) - 1] % 2;
    return is_at(asking, is_odd ? home_of_odd_keys : "west.test") ? OK : NOT_HERE;
}

static const char *west_is_lost(const call *asking) {
    if (is_at(asking, "west.test")) return NULL;
    return asks_for_account(asking) ? ACCOUNT("west", BY_PARTITION) : OK;
}

TEST(writes_outlast_a_failover_of_twenty_seconds) {
    open_account("https://west.test", NULL);
    for (int key = 0; key < 30; key++) begin(TRB_PATCH_ITEM, key, 30);
    play(2, failing_over);
    requests = 0;
    play(18, failing_over);
    assert_in_range(requests, 18, 3 * 18);
    play(4, failing_over);
    for (int i = 0; i < call_count; i++) ended(&calls[i], TRB_OK);
}

TEST(one_read_probes_while_the_rest_wait_and_all_fail_as_it_did) {
    open_account("https://west.test", NULL);
    for (int key = 0; key < 30; key++) begin(TRB_READ_ITEM, key, 10);
    play(2, failing);
    call *late = begin(TRB_READ_ITEM, 0, 0.01);
    play(9, failing);
    assert_in_range(requests, 30 + 10, 30 + 25);
    for (int i = 0; i < call_count; i++)
        assert_int_equal(ended(&calls[i], TRB_UNAVAILABLE)->status, 503);
    assert_true(calls[0].ended_at > 9);
    assert_int_equal(ended(late, TRB_UNAVAILABLE)->attempts, 0);
}

TEST(max_retries_ends_a_call_whatever_the_others_wait_for) {
    open_account("https://west.test", NULL);
    for (int key = 0; key < 30; key++) begin(TRB_READ_ITEM, key, 30);
    play(3, failing);
    policy.max_retries = 2;
    call *hasty = begin(TRB_READ_ITEM, 0, 30);
    play(0.2, failing);
    assert_int_equal(ended(hasty, TRB_UNAVAILABLE)->attempts, 3);
}

TEST(a_write_that_may_have_been_applied_is_not_repeated_nor_called_failed) {
    open_account("https://west.test", NULL);
    call *patch = begin(TRB_PATCH_ITEM, 0, 5);
    for (int key = 0; key < 9; key++) begin(TRB_UPSERT_ITEM, key, 5);
    play(6, failing);
    for (int i = 0; i < call_count; i++) ended(&calls[i], TRB_OUTCOME_UNKNOWN);
    assert_int_equal(ended(patch, TRB_OUTCOME_UNKNOWN)->attempts, 1);
}

TEST(failing_partitions_do_not_starve_a_healthy_one) {
    open_account("https://west.test", NULL);
    begin(TRB_READ_ITEM, 1, 30);
    play(5, failing_for_odd_keys);
    call *healthy_one = begin(TRB_READ_ITEM, 2, 30);
    play(3 * TICK, failing_for_odd_keys);
    ended(healthy_one, TRB_OK);

    for (int key = 1; key < 60; key += 2) begin(TRB_READ_ITEM, key, 30);
    play(5, failing_for_odd_keys);
    healthy_one = begin(TRB_READ_ITEM, 2, 30);
    play(1.1, failing_for_odd_keys);
    ended(healthy_one, TRB_OK);
}

TEST(waits_for_a_connection_only_once_the_account_has_answered) {
    open_account("https://west.test", NULL);
    call *first = begin(TRB_READ_ITEM, 0, 30);
    play(4, unreachable);
    assert_int_equal(ended(first, TRB_UNAVAILABLE)->attempts, 9);
    begin(TRB_READ_ITEM, 0, 30);
    play(1, healthy);
    call *later = begin(TRB_PATCH_ITEM, 0, 30);
    play(25, unreachable);
    play(2, healthy);
    ended(later, TRB_OK);
}

TEST(a_slow_answer_gets_the_time_that_is_left) {
    open_account("https://west.test", NULL);
    latency = 11;
    begin(TRB_READ_ITEM, 0, 30);
    begin(TRB_READ_ITEM, 0, 20);
    begin(TRB_UPSERT_ITEM, 0, 30);
    play(30, healthy);
    for (int i = 0; i < call_count; i++) ended(&calls[i], TRB_OK);
}

TEST(a_slow_answer_gets_that_time_with_several_regions_too) {
    open_account("https://west.test", "west");
    begin(TRB_READ_ITEM, 0, 30);
    play(1, healthy);
    latency = 11;
    call *slow = begin(TRB_READ_ITEM, 0, 30);
    play(30, healthy);
    ended(slow, TRB_OK);
}

static int attempts_to_write(int key, service *reply_to) {
    call *write = begin(TRB_PATCH_ITEM, key, 30);
    play(1, reply_to);
    return ended(write, TRB_OK)->attempts;
}

TEST(writes_follow_one_partition_to_another_region_and_back) {
    open_account("https://west.test", NULL);
    home_of_odd_keys = "north.test";
    assert_true(attempts_to_write(1, odd_keys_moved) > 1);
    assert_int_equal(attempts_to_write(1, odd_keys_moved), 1);
    assert_int_equal(attempts_to_write(2, odd_keys_moved), 1);
    for (int key = 10; key < 50; key++) begin(TRB_PATCH_ITEM, key, 30);
    play(2, odd_keys_moved);
    for (int i = 0; i < call_count; i++) ended(&calls[i], TRB_OK);
    home_of_odd_keys = "west.test";
    assert_int_equal(attempts_to_write(1, odd_keys_moved), 2);
    assert_int_equal(attempts_to_write(1, odd_keys_moved), 1);
}

TEST(partitions_leave_a_lost_region_that_the_account_still_names) {
    open_account("https://east.test", "east");
    for (int key = 0; key < 4; key++) assert_int_equal(attempts_to_write(key, west_is_lost), 2);
    assert_int_equal(attempts_to_write(4, west_is_lost), 1);
}

TEST(guesses_regional_endpoints_in_every_cloud_and_nowhere_else) {
    static const char *const cases[][2] = {
        {"https://a.documents.azure.cn", "https://a-east2.documents.azure.cn"},
        {"https://a.documents.azure.us:443/", "https://a-east2.documents.azure.us"},
        {"https://a.documents.test:8443", "https://a-east2.documents.test:8443"},
        {"https://cosmos.test", "https://cosmos.test"},
    };
    for (size_t i = 0; i < TRB_COUNT(cases); i++) {
        open_account(cases[i][0], "East 2");
        call *read = begin(TRB_READ_ITEM, 0, 30);
        while (requests < 2) step(read, unreachable);
        assert_string_equal(read->request->endpoint.origin, cases[i][1]);
        close_account(NULL);
    }
}

TEST(each_hedge_asks_one_further_region_once) {
    open_account("https://west.test", "east");
    call *read = begin(TRB_READ_ITEM, 0, 30);
    play(1, healthy);
    assert_int_equal(trb_hedge_count(read->exchange, now), 2);
    call *first = begin(TRB_READ_ITEM, 0, 30), *second = begin(TRB_READ_ITEM, 0, 30);
    assert_false(trb_hedge_begin(second->exchange, read->exchange, 3, now));
    assert_true(trb_hedge_begin(first->exchange, read->exchange, 1, now));
    assert_true(trb_hedge_begin(second->exchange, read->exchange, 2, now));
    play(1, west_is_lost);
    assert_int_equal(ended(first, TRB_UNAVAILABLE)->attempts, 1);
    assert_false(trb_hedge_is_final(first->exchange));
    assert_string_equal(trb_exchange_origin(second->exchange), "https://north.test");
    assert_true(trb_hedge_is_final(second->exchange));
    assert_false(trb_hedge_is_possible(begin(TRB_UPSERT_ITEM, 0, 30)->exchange));
}

static call *send_read(void) {
    call *read = begin(TRB_READ_ITEM, 0, 30);
    step(read, healthy);
    return read;
}

TEST(a_region_that_keeps_losing_gets_one_read_a_second_until_it_answers) {
    open_account("https://west.test", "west");
    begin(TRB_READ_ITEM, 0, 30);
    play(1, healthy);
    for (int loss = 0; loss < 4; loss++) {
        if (loss == 3) {
            assert_true(is_at(send_read(), "east.test"));
            now += 1;
        }
        call *read = send_read(), *hedge = begin(TRB_READ_ITEM, 0, 30);
        assert_true(is_at(read, "west.test"));
        assert_true(trb_hedge_begin(hedge->exchange, read->exchange, 1, now));
        assert_string_equal(trb_exchange_origin(hedge->exchange), "https://east.test");
        trb_hedge_absorb(hedge->exchange, read->exchange, now);
    }
    assert_true(is_at(send_read(), "east.test"));
    play(2 * TICK, healthy);
    assert_true(is_at(send_read(), "west.test"));
    assert_true(is_at(send_read(), "west.test"));
}

#define WITH_ACCOUNT(test) cmocka_unit_test_teardown(test, close_account)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_ACCOUNT(writes_outlast_a_failover_of_twenty_seconds),
        WITH_ACCOUNT(one_read_probes_while_the_rest_wait_and_all_fail_as_it_did),
        WITH_ACCOUNT(max_retries_ends_a_call_whatever_the_others_wait_for),
        WITH_ACCOUNT(a_write_that_may_have_been_applied_is_not_repeated_nor_called_failed),
        WITH_ACCOUNT(failing_partitions_do_not_starve_a_healthy_one),
        WITH_ACCOUNT(waits_for_a_connection_only_once_the_account_has_answered),
        WITH_ACCOUNT(a_slow_answer_gets_the_time_that_is_left),
        WITH_ACCOUNT(a_slow_answer_gets_that_time_with_several_regions_too),
        WITH_ACCOUNT(writes_follow_one_partition_to_another_region_and_back),
        WITH_ACCOUNT(partitions_leave_a_lost_region_that_the_account_still_names),
        cmocka_unit_test(guesses_regional_endpoints_in_every_cloud_and_nowhere_else),
        WITH_ACCOUNT(each_hedge_asks_one_further_region_once),
        WITH_ACCOUNT(a_region_that_keeps_losing_gets_one_read_a_second_until_it_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
