/* How calls ride out outages together. */
#include "service.h"

static const char *failing(const call *asking) {
    (void)asking;
    return FAILING;
}

static const char *bad_gateway(const call *asking) {
    (void)asking;
    return "HTTP/1.1 502 Bad Gateway\r\n\r\n<html>";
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

TEST(one_read_scouts_while_the_rest_wait_and_all_fail_as_it_did) {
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

TEST(healthy_calls_do_not_release_those_of_a_failing_key) {
    open_account("https://west.test", NULL);
    for (int i = 0; i < 30; i++) begin(TRB_READ_ITEM, 1, 10);
    for (int i = 0; i < 200; i++) {
        call *healthy_one = begin(TRB_READ_ITEM, 2 * i, 10);
        play(10 * TICK, failing_for_odd_keys);
        ended(healthy_one, TRB_OK);
    }
    assert_in_range(requests - 200, 30 + 10, 30 + 25);
}

TEST(a_proxys_502_is_retried_until_the_deadline) {
    open_account("https://west.test", NULL);
    begin(TRB_READ_ITEM, 0, 30);
    play(1, healthy);
    call *read = begin(TRB_READ_ITEM, 0, 30);
    play(25, bad_gateway);
    play(2, healthy);
    assert_true(ended(read, TRB_OK)->attempts > 9);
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
    assert_false(trb_hedge_is_possible(begin(TRB_UPSERT_ITEM, 0, 30)->exchange, now));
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

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_ACCOUNT(writes_outlast_a_failover_of_twenty_seconds),
        WITH_ACCOUNT(one_read_scouts_while_the_rest_wait_and_all_fail_as_it_did),
        WITH_ACCOUNT(max_retries_ends_a_call_whatever_the_others_wait_for),
        WITH_ACCOUNT(a_write_that_may_have_been_applied_is_not_repeated_nor_called_failed),
        WITH_ACCOUNT(failing_partitions_do_not_starve_a_healthy_one),
        WITH_ACCOUNT(healthy_calls_do_not_release_those_of_a_failing_key),
        WITH_ACCOUNT(a_proxys_502_is_retried_until_the_deadline),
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
