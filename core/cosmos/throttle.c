#include "cosmos/throttle.h"

#include <math.h>
#include <stddef.h>

enum {
    KEYS_OF_A_CROWD = 8, /* fewer may just be hot */
    FIRST_RATE = 20,
    LOWEST_RATE = 5,
    HIGHEST_RATE = 1000000,
    RENEWAL_SECONDS = 1, /* of the service's budget */
};

/* A lane runs a little under what it has measured, and creeps up from there. That costs about one
 * 429 in five requests at a low rate, and fewer at a high one. */
static const double MARGIN = 0.98, CREEP = 0.04, CLIMB = 0.15;

/* Turns that a caller was too late for, as between two frames, can still be taken. */
static const double CATCH_UP_SECONDS = 0.05;

static bool is_open(const trb_lane *lane, double now) { return now < lane->open_until; }

static trb_lane *own_lane(trb_throttle *throttle, uint32_t key, double now) {
    for (trb_lane *lane = throttle->keys; lane < throttle->keys + TRB_KEY_LANES; lane++)
        if (lane->key == key && is_open(lane, now)) return lane;
    return NULL;
}

static void keep_open(trb_throttle *throttle, trb_lane *lane, double now) {
    lane->open_until = fmax(now, lane->paused_until) + RENEWAL_SECONDS;
    throttle->open_until = fmax(throttle->open_until, lane->open_until);
}

trb_lane *trb_throttle_lane(trb_throttle *throttle, const trb_pass *pass, double now) {
    if (now >= throttle->open_until) return NULL;
    trb_lane *own = own_lane(throttle, pass->key, now), *shared = &throttle->shared;
    if (own && pass->own_turn <= own->slowed_at) return own;
    return is_open(shared, now) && pass->shared_turn <= shared->slowed_at ? shared : NULL;
}

double trb_throttle_take_turn(trb_throttle *throttle, trb_pass *pass, bool alone, double now) {
    trb_lane *lane = trb_throttle_lane(throttle, pass, now);
    if (!lane) return 0;
    if (!alone) keep_open(throttle, lane, now);
    double due = alone ? lane->paused_until : fmax(lane->paused_until, lane->next_turn);
    if (now < due) return due - now;
    lane->next_turn = (alone ? now : fmax(due, now - CATCH_UP_SECONDS)) + 1 / lane->rate;
    *(lane == &throttle->shared ? &pass->shared_turn : &pass->own_turn) = nextafter(now, INFINITY);
    return 0;
}

/* It climbs while the limit is unknown, or has not been met for a while. */
static void speed_up(trb_lane *lane, double now) {
    bool limit_is_near = lane->past_seconds > 0 && now < lane->slowed_at + 2 * RENEWAL_SECONDS;
    lane->rate += limit_is_near ? fmin(lane->rate * CREEP, 2) : lane->rate * CLIMB;
    lane->rate = fmin(lane->rate, HIGHEST_RATE);
    lane->successes++;
}

void trb_throttle_succeeded(trb_throttle *throttle, uint32_t key, double now) {
    throttle->keys_refused = 0;
    throttle->successes++;
    if (now >= throttle->open_until) return;
    trb_lane *own = own_lane(throttle, key, now);
    if (own) speed_up(own, now);
    if (is_open(&throttle->shared, now)) speed_up(&throttle->shared, now);
}

/* A round lasts from the end of one pause to the end of the next. */
static void measure(trb_lane *lane, double pause_ends, double now) {
    double seconds = fmax(pause_ends - lane->paused_until, 0.001);
    double kept = exp(-seconds / RENEWAL_SECONDS);
    lane->past_successes = lane->past_successes * kept + lane->successes;
    lane->past_seconds = lane->past_seconds * kept + seconds;
    lane->rate = fmax(MARGIN * lane->past_successes / lane->past_seconds, LOWEST_RATE);
    lane->successes = 0;
    lane->slowed_at = now;
}

static void slow_down(trb_throttle *throttle, trb_lane *lane, double retry_after, double sent_at,
                      double now) {
    double pause_ends = now + fmin(fmax(retry_after, 0), RENEWAL_SECONDS);
    if (!is_open(lane, now)) *lane = (trb_lane){lane->key, .rate = FIRST_RATE, .slowed_at = now};
    /* What was already under way says nothing about the new rate. */
    else if (sent_at > lane->slowed_at) measure(lane, pause_ends, now);
    lane->paused_until = fmax(lane->paused_until, pause_ends);
    keep_open(throttle, lane, now);
}

static trb_lane *least_needed(trb_throttle *throttle) {
    trb_lane *least = throttle->keys;
    for (trb_lane *lane = least; lane < throttle->keys + TRB_KEY_LANES; lane++)
        if (lane->open_until < least->open_until) least = lane;
    return least;
}

void trb_throttle_refused(trb_throttle *throttle, uint32_t key, double retry_after, double sent_at,
                          double now) {
    trb_lane *own = own_lane(throttle, key, now);
    if (!own) {
        if (is_open(&throttle->shared, now) || ++throttle->keys_refused >= KEYS_OF_A_CROWD)
            slow_down(throttle, &throttle->shared, retry_after, sent_at, now);
        own = least_needed(throttle);
        *own = (trb_lane){.key = key};
    }
    slow_down(throttle, own, retry_after, sent_at, now);
}
