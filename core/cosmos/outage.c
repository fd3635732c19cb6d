#include "cosmos/outage.h"

#include <math.h>
#include <stddef.h>

#include "cosmos/retry.h"
#include "support/text.h"

enum { FAILURES_OF_AN_OUTAGE = 4, MEMORY_SECONDS = 30 };

/* The first in line checks this often whether the outage has ended. It cannot rely on the scout to
 * wake it, since nginx may kill the scout's request. */
static const double LOOK_SECONDS = 0.05;

static const double HEAD_START_SECONDS = 0.025;

/* The caller's own policy does not apply: the pace protects the service. */
static void schedule_scout(trb_outage *outage, double now) {
    static const trb_retry_policy pace = {.base_delay = 0.1, .max_delay = 1};
    outage->next_scout = now + trb_backoff(&pace, outage->scouts++, now);
}

static bool covers(const trb_outage *outage, trb_destination destination, double now) {
    return now < outage->forgotten_at && outage->route == destination.route &&
           (outage->is_whole_route || outage->key == destination.key);
}

static bool holds_calls_up(const trb_outage *outage) {
    return outage->failures >= FAILURES_OF_AN_OUTAGE &&
           (outage->many_keys || !outage->is_whole_route);
}

static trb_outage *remembered(trb_outages *outages, trb_destination destination,
                              bool is_whole_route, double now) {
    for (trb_outage *outage = outages->known; outage < outages->known + TRB_MAX_OUTAGES; outage++)
        if (covers(outage, destination, now) && outage->is_whole_route == is_whole_route)
            return outage;
    return NULL;
}

trb_outage *trb_outage_find(trb_outages *outages, trb_destination destination, double now) {
    trb_outage *outage = remembered(outages, destination, true, now);
    if (outage && holds_calls_up(outage)) return outage;
    outage = remembered(outages, destination, false, now);
    return outage && holds_calls_up(outage) ? outage : NULL;
}

uint32_t trb_outage_line(const trb_outage *outage, bool has_failed) {
    uint32_t place = trb_number_hash(outage->is_whole_route ? 0 : outage->key, outage->route);
    return trb_number_hash(has_failed, place);
}

double trb_outage_take_turn(trb_outage *outage, bool has_failed, double now) {
    double due = outage->next_scout + (has_failed ? HEAD_START_SECONDS : 0);
    if (now < due) return fmin(due - now, LOOK_SECONDS);
    schedule_scout(outage, now);
    return 0;
}

/* Many keys that each fail once must not push out a whole route, or a key that calls wait for. */
static double need_for(const trb_outage *outage, double now) {
    if (now >= outage->forgotten_at) return 0;
    bool is_in_use = outage->is_whole_route || holds_calls_up(outage);
    return outage->forgotten_at + (is_in_use ? MEMORY_SECONDS : 0);
}

static trb_outage *least_needed(trb_outages *outages, double now) {
    trb_outage *least = outages->known;
    for (trb_outage *outage = least; outage < outages->known + TRB_MAX_OUTAGES; outage++)
        if (need_for(outage, now) < need_for(least, now)) least = outage;
    return least;
}

static trb_outage *count_failure(trb_outages *outages, trb_destination destination,
                                 bool is_whole_route, double now) {
    trb_outage *outage = remembered(outages, destination, is_whole_route, now);
    if (!outage) {
        outage = least_needed(outages, now);
        *outage = (trb_outage){
            .route = destination.route, .key = destination.key, .is_whole_route = is_whole_route};
    }
    outage->many_keys |= destination.key != outage->key;
    outages->forgotten_at = outage->forgotten_at = now + MEMORY_SECONDS;
    if (++outage->failures == FAILURES_OF_AN_OUTAGE) schedule_scout(outage, now);
    return outage;
}

void trb_outage_failed(trb_outages *outages, trb_destination destination,
                       const trb_outage_failure *failure, double now) {
    count_failure(outages, destination, true, now)->latest = *failure;
    count_failure(outages, destination, false, now)->latest = *failure;
}

void trb_outage_answered(trb_outages *outages, trb_destination destination, double now) {
    for (trb_outage *outage = outages->known; outage < outages->known + TRB_MAX_OUTAGES; outage++)
        if (covers(outage, destination, now)) outage->forgotten_at = 0;
}
