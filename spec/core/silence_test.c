/* A region that takes requests, and never answers. */
#include "service.h"

static const char *moved_east(const call *asking) {
    return asks_for_account(asking) ? ACCOUNT("east", "") : OK;
}

static void silence_the_west(void) {
    open_account("https://west.test", "west");
    begin(TRB_READ_ITEM, 0, 30);
    play(1, healthy);
    silent_host = "west.test";
}

TEST(one_unanswered_write_is_enough_to_find_the_new_write_region) {
    static const trb_operation_kind kinds[] = {TRB_PATCH_ITEM, TRB_UPSERT_ITEM};
    for (size_t i = 0; i < TRB_COUNT(kinds); i++) {
        silence_the_west();
        latency = 0.3;
        call *lost = begin(kinds[i], 0, 1);
        play(1.1, moved_east);
        ended(lost, TRB_OUTCOME_UNKNOWN);
        call *next = begin(kinds[i], 0, 1);
        play(1, moved_east);
        ended(next, TRB_OK);
        assert_int_equal(swallowed, 1);
        close_account(NULL);
    }
}

static void cancel_a_patch_after(double seconds) {
    call *patch = begin(TRB_PATCH_ITEM, 0, 30);
    play(seconds, moved_east);
    trb_exchange_reply(patch->exchange)->sent = true;
    trb_exchange_interrupt(patch->exchange, &(trb_error){.code = TRB_CANCELLED});
    patch->request = NULL;
    play(TICK, moved_east);
}

TEST(so_is_one_that_is_cancelled_after_a_long_silence) {
    silence_the_west();
    cancel_a_patch_after(0.1);
    cancel_a_patch_after(1);
    call *next = begin(TRB_PATCH_ITEM, 0, 1);
    play(1, moved_east);
    ended(next, TRB_OK);
    assert_int_equal(swallowed, 2);
}

TEST(so_is_an_unanswered_read) {
    silence_the_west();
    now += 10;
    call *read = begin(TRB_READ_ITEM, 0, 3);
    play(2, moved_east);
    ended(read, TRB_OK);
    call *patch = begin(TRB_PATCH_ITEM, 0, 1);
    play(1, moved_east);
    ended(patch, TRB_OK);
}

static void write_for(int seconds) {
    for (int i = 0; i < 20 * seconds; i++) {
        begin(TRB_PATCH_ITEM, call_count, 2);
        play(0.05, healthy);
    }
}

TEST(it_gets_under_five_requests_a_second_once_attempts_have_timed_out) {
    silence_the_west();
    write_for(3);
    assert_in_range(swallowed, 40, 50);
    swallowed = 0;
    write_for(20);
    assert_in_range(swallowed, 20, 2 * 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_unanswered_write_is_enough_to_find_the_new_write_region),
        WITH_ACCOUNT(so_is_one_that_is_cancelled_after_a_long_silence),
        WITH_ACCOUNT(so_is_an_unanswered_read),
        WITH_ACCOUNT(it_gets_under_five_requests_a_second_once_attempts_have_timed_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
