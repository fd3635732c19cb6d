/* Bursts against several kinds of budget, under a clock that the test moves. */
#include <math.h>

#include "cosmos/throttle.h"
#include "harness.h"

enum { CALLS = 2000, MOST_IN_FLIGHT = 64 };

typedef struct {
    double rate, window; /* the budget renews whole, once a window */
    double latency;
    int keys;
} service;

typedef struct {
    trb_pass pass;
    enum { WAITING, FLYING, DONE } stage;
    double sent_at, resume_at, retry_after; /* that last is negative for a success */
} call;

typedef struct {
    trb_throttle throttle;
    call calls[CALLS];
    double window_ends, spent;
    int requests, flying, done;
} burst;

static void send(burst *run, call *sent, const service *model, double now) {
    if (now >= run->window_ends) {
        run->window_ends = (floor(now / model->window) + 1) * model->window;
        run->spent = 0;
    }
    bool allowed = ++run->spent <= model->rate * model->window + 1e-9;
    *sent = (call){{.key = sent->pass.key}, FLYING, now, 0, allowed ? -1 : run->window_ends - now};
    run->requests++;
    run->flying++;
}

static void land(burst *run, call *landed, double now) {
    run->flying--;
    run->done += landed->retry_after < 0;
    landed->stage = landed->retry_after < 0 ? DONE : WAITING;
    landed->resume_at = now + landed->retry_after;
    if (landed->stage == DONE) trb_throttle_succeeded(&run->throttle, landed->pass.key, now);
    else
        trb_throttle_refused(&run->throttle, landed->pass.key, landed->retry_after, landed->sent_at,
                             now);
}

static void expect_to_drain(service model) {
    static burst run;
    run = (burst){0};
    for (int i = 0; i < CALLS; i++) run.calls[i].pass.key = (uint32_t)(1 + i % model.keys);
    double now = 1000, ideal = CALLS / model.rate;
    for (int tick = 0; run.done < CALLS && now < 1000 + 3 * ideal; tick++) {
        now = 1000 + tick * 0.002;
        for (call *each = run.calls; each < run.calls + CALLS; each++) {
            if (each->stage == FLYING && now >= each->sent_at + model.latency)
                land(&run, each, now);
            if (each->stage != WAITING || now < each->resume_at || run.flying == MOST_IN_FLIGHT)
                continue;
            double pause = 0;
            while (pause == 0 && trb_throttle_lane(&run.throttle, &each->pass, now))
                pause = trb_throttle_take_turn(&run.throttle, &each->pass, false, now);
            each->resume_at = now + fmin(pause, 0.02) - 1e-6;
            if (pause == 0) send(&run, each, &model, now);
        }
    }
    if (run.done < CALLS || run.requests > 1.5 * CALLS || now - 1000 > 1.2 * ideal + 1.5)
        fail_msg("%d done in %d requests and %.1f s, at %g a second in windows of %g s, %d keys",
                 run.done, run.requests, now - 1000, model.rate, model.window, model.keys);
}

TEST(drains_at_the_budgets_rate_however_it_is_renewed) {
    expect_to_drain((service){200, 0.1, 0.002, CALLS});
    expect_to_drain((service){200, 1, 0.002, CALLS});
    expect_to_drain((service){200, 0.01, 0.002, CALLS});
    expect_to_drain((service){1000, 1, 0.01, CALLS});
    expect_to_drain((service){200, 0.1, 0.05, CALLS});
}

TEST(drains_at_the_budgets_rate_over_few_keys) {
    expect_to_drain((service){200, 0.1, 0.002, 1});
    expect_to_drain((service){200, 0.1, 0.002, 10});
    expect_to_drain((service){200, 0.1, 0.002, 100});
}

TEST(opens_no_shared_lane_for_hot_keys_among_others_that_succeed) {
    trb_throttle throttle = {0};
    for (uint32_t round = 0; round < 1000; round++) {
        double now = 1000 + round * 0.001;
        trb_throttle_refused(&throttle, 1 + round % 20, 0.1, now, now);
        trb_throttle_succeeded(&throttle, 100 + round, now);
        assert_null(trb_throttle_lane(&throttle, &(trb_pass){.key = 99}, now));
        assert_non_null(trb_throttle_lane(&throttle, &(trb_pass){.key = 1 + round % 20}, now));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drains_at_the_budgets_rate_however_it_is_renewed),
        cmocka_unit_test(drains_at_the_budgets_rate_over_few_keys),
        cmocka_unit_test(opens_no_shared_lane_for_hot_keys_among_others_that_succeed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
