#include "cosmos/outage.h"

#include <math.h>
#include <stddef.h>

#include "cosmos/retry.h"

enum { FAILURES_OF_AN_OUTAGE = 4, MEMORY_SECONDS = 30 };

/* A probe's caller may be killed, so nobody counts on it to wake the line. The first looks again.
 */
static const double LOOK_SECONDS = 0.05;

static const double HEAD_START_SECONDS = 0.025;

/* The caller's own policy does not apply: the pace protects the service. */
static void schedule_probe(trb_outage *outage, double now) {
    static const trb_retry_policy pace = {.base_delay = 0.1, .max_delay = 1};
    outage->next_probe = now + trb_backoff(&pace, outage->probes++, now);
}

static trb_outage *remembered(trb_outages *outages, uint32_t path, double now) {
    for (trb_outage *outage = outages->known; outage < outages->known + TRB_MAX_OUTAGES; outage++)
        if (outage->path == path && now < outage->forgotten_at) return outage;
    return NULL;
}

trb_outage *trb_outage_find(trb_outages *outages, uint32_t path, uint32_t key, double now) {
    trb_outage *outage = remembered(outages, path, now);
    bool holds_up = outage && outage->failures >= FAILURES_OF_AN_OUTAGE &&
                    (outage->many_keys || outage->key == key);
    return holds_up ? outage : NULL;
}

double trb_outage_take_turn(trb_outage *outage, bool has_failed, double now) {
    double due = outage->next_probe + (has_failed ? HEAD_START_SECONDS : 0);
    if (now < due) return fmin(due - now, LOOK_SECONDS);
    schedule_probe(outage, now);
    return 0;
}

static trb_outage *least_needed(trb_outages *outages) {
    trb_outage *least = outages->known;
    for (trb_outage *outage = least; outage < outages->known + TRB_MAX_OUTAGES; outage++)
        if (outage->forgotten_at < least->forgotten_at) least = outage;
    return least;
}

trb_outage *trb_outage_failed(trb_outages *outages, uint32_t path, uint32_t key, double now) {
    trb_outage *outage = remembered(outages, path, now);
    if (!outage) {
        outage = least_needed(outages);
        *outage = (trb_outage){.path = path, .key = key};
    }
    outage->many_keys |= key != outage->key;
    outages->forgotten_at = outage->forgotten_at = now + MEMORY_SECONDS;
    if (++outage->failures == FAILURES_OF_AN_OUTAGE) schedule_probe(outage, now);
    return outage;
}

void trb_outage_answered(trb_outages *outages, uint32_t path, double now) {
    trb_outage *outage = remembered(outages, path, now);
    if (outage) outage->forgotten_at = 0;
}
