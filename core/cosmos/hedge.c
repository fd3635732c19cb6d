#include "cosmos/hedge.h"

#include <math.h>

#include "cosmos/exchange_state.h"

bool trb_hedge_is_possible(const trb_exchange *exchange) {
    const trb_regions *regions = &exchange->account->regions;
    trb_operation_kind kind = exchange->operation.kind;
    return trb_operations[kind].effect == TRB_READS && trb_operation_is_on_items(kind) &&
           !regions->forbids_hedging && !(regions->is_described && regions->count < 2);
}

static const trb_endpoint *region_for(const trb_exchange *read, size_t number, double now) {
    bool has_fallback, is_under_way = read->phase == SENDING && read->purpose != DISCOVERY;
    const trb_regions *regions = &read->account->regions;
    const trb_endpoint *asked =
        is_under_way ? &read->request.endpoint : trb_regions_for_read(regions, now, &has_fallback);
    return trb_regions_for_hedge(regions, asked, number, now);
}

size_t trb_hedge_count(const trb_exchange *exchange, double now) {
    /* A read that is slow because of throttling would only be slower with twice the requests. */
    if (!trb_hedge_is_possible(exchange) || now < exchange->container->throttle.open_until)
        return 0;
    size_t count = 0;
    while (region_for(exchange, count + 1, now)) count++;
    return count;
}

bool trb_hedge_begin(trb_exchange *exchange, const trb_exchange *read, size_t number, double now) {
    if (number == 0 || number > trb_hedge_count(read, now)) return false;
    exchange->request.endpoint = *region_for(read, number, now);
    exchange->is_hedge = true;
    exchange->policy.max_retries = exchange->policy.max_throttle_retries = 0;
    return true;
}

bool trb_hedge_is_final(const trb_exchange *exchange) {
    const trb_outcome *outcome = &exchange->outcome;
    switch (outcome->error.code) {
    case TRB_OK:
    case TRB_BAD_REQUEST:
    case TRB_UNAUTHORIZED: return true;
    case TRB_NOT_FOUND: return outcome->absent || !exchange->is_hedge;
    default: return false;
    }
}

void trb_hedge_absorb(trb_exchange *winner, const trb_exchange *loser, double now) {
    if (winner->is_hedge && !loser->is_hedge && loser->outcome.attempts > 0)
        trb_regions_note_loss(&winner->account->regions, &loser->request.endpoint, now);
    winner->outcome.attempts += loser->outcome.attempts;
    winner->outcome.request_charge += loser->outcome.request_charge;
    winner->outcome.duration += fmax(winner->started - loser->started, 0);
    winner->started = fmin(winner->started, loser->started);
}
