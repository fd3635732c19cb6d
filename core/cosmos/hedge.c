#include "cosmos/hedge.h"

#include <math.h>

#include "cosmos/exchange_state.h"
#include "json/lookup.h"

enum { UNHEDGED_SECONDS = 30 };

/* Keys that share a slot only lose their hedges together. */
static double *unhedged_until(const trb_exchange *exchange) {
    return &exchange->container->unhedged_until[exchange->pass.key % TRB_UNHEDGED_SLOTS];
}

bool trb_hedge_is_possible(const trb_exchange *exchange, double now) {
    const trb_regions *regions = &exchange->account->regions;
    trb_operation_kind kind = exchange->operation.kind;
    if (trb_operations[kind].effect != TRB_READS || !trb_operation_is_on_items(kind)) return false;
    if (regions->forbids_hedging || (regions->is_described && regions->count < 2)) return false;
    return !exchange->stays_home && now >= *unhedged_until(exchange);
}

void trb_hedge_note_write(const trb_exchange *write, double now) {
    int status = write->response.status;
    if (status == 404 || status == 409 || status == 412)
        *unhedged_until(write) = now + UNHEDGED_SECONDS;
}

bool trb_hedge_has_found(const trb_exchange *exchange) {
    if (exchange->response.verdict != TRB_DONE) return false;
    if (exchange->operation.kind != TRB_QUERY) return true;
    trb_text page = trb_buffer_text(&exchange->reply.body), row;
    trb_json_reader rows = trb_json_elements(trb_json_member(page, "Documents"));
    return trb_json_take(&rows, &row);
}

static const trb_endpoint *region_for(const trb_exchange *read, size_t number, double now) {
    bool is_under_way = read->phase == SENDING && read->purpose != DISCOVERY;
    bool has_fallback;
    const trb_regions *regions = &read->account->regions;
    const trb_endpoint *asked =
        is_under_way ? &read->request.endpoint : trb_regions_for_read(regions, now, &has_fallback);
    return trb_regions_for_hedge(regions, asked, number, now);
}

size_t trb_hedge_count(const trb_exchange *exchange, double now) {
    /* A read that is slow because of throttling would only be slower with twice the requests. */
    if (!trb_hedge_is_possible(exchange, now) || now < exchange->container->throttle.open_until)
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
    trb_status code = exchange->outcome.error.code;
    if (exchange->is_hedge) return code == TRB_OK && trb_hedge_has_found(exchange);
    switch (code) {
    case TRB_OK:
    case TRB_BAD_REQUEST:
    case TRB_UNAUTHORIZED:
    case TRB_NOT_FOUND: return true;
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
