#include <math.h>

#include "cosmos/exchange_state.h"

enum { FAILING_REGION_SECONDS = 60, REMOVED_REGION_SECONDS = 300 };

void trb_exchange_finish(trb_exchange *exchange) {
    trb_outcome *outcome = &exchange->outcome;
    exchange->phase = FINISHED;
    if (outcome->error.code == TRB_OK || !exchange->outcome.maybe_applied) return;
    outcome->absent = false;
    trb_error_set(
        &outcome->error, TRB_OUTCOME_UNKNOWN,
        "the write may have been applied, since an attempt got no verdict; it ended as %s: %s",
        trb_status_names[outcome->error.code], outcome->error.message);
}

void trb_exchange_side_trip(trb_exchange *exchange, purpose why, trb_operation_kind kind) {
    trb_operation operation = {.kind = kind, .container = exchange->container};
    exchange->purpose = why;
    if (trb_operation_prepare(&operation, &exchange->side_trip, &exchange->outcome.error) != TRB_OK)
        trb_exchange_finish(exchange);
}

/* Schedules another attempt, or ends with the last one's failure if time or tries have run out. */
static void retry_after(trb_exchange *exchange, double delay, bool allowed, double now) {
    if (exchange->interruption != TRB_OK) return;
    if (!allowed || now + delay >= exchange->deadline) {
        trb_exchange_finish(exchange);
        return;
    }
    exchange->resume_at = now + delay;
    exchange->account->totals.retries++;
}

static void retry(trb_exchange *exchange, double now) {
    int done = exchange->retries++;
    double delay = fmax(trb_backoff(&exchange->policy, done, now), exchange->response.retry_after);
    retry_after(exchange, delay, done < exchange->policy.max_retries, now);
}

static void wait_out_throttling(trb_exchange *exchange, double now) {
    int done = exchange->throttle_retries++;
    double hint = exchange->response.retry_after;
    exchange->account->totals.throttled++;
    retry_after(exchange, hint >= 0 ? hint : trb_backoff(&exchange->policy, done, now),
                done < exchange->policy.max_throttle_retries, now);
}

/* Reads go elsewhere for a while. A write has only one region, which may have moved. */
static void retry_elsewhere(trb_exchange *exchange, double now) {
    trb_regions *regions = &exchange->account->regions;
    bool gone = exchange->response.substatus == TRB_SUBSTATUS_REGION_GONE;
    bool moved = exchange->response.verdict == TRB_MOVED;
    bool writing = trb_operations[current(exchange)->kind].effect != TRB_READS;
    if (exchange->interruption != TRB_OK) return;
    if (gone || !moved)
        trb_regions_avoid(regions, &exchange->request.endpoint,
                          now + (gone ? REMOVED_REGION_SECONDS : FAILING_REGION_SECONDS));
    if (moved || writing) trb_regions_expire(regions);
    exchange->needs_write_region = false;
    retry(exchange, now);
}

static void on_no_verdict(trb_exchange *exchange, double now) {
    trb_effect effect = trb_operations[current(exchange)->kind].effect;
    exchange->outcome.maybe_applied |= effect != TRB_READS;
    if (exchange->interruption != TRB_OK) return;
    if (effect == TRB_WRITES_AGAIN || exchange->reply.state == TRB_REPLY_OVERSIZED)
        trb_exchange_finish(exchange);
    else retry_elsewhere(exchange, now);
}

static void on_bad_token(trb_exchange *exchange, double now) {
    trb_credential *credential = &exchange->account->credential;
    bool replaceable = credential->kind == TRB_ENTRA_TOKEN && !exchange->token_replaced;
    if (replaceable) trb_credential_reject(credential, exchange->token_generation);
    exchange->token_replaced = true;
    retry_after(exchange, 0, replaceable, now);
}

static void on_no_parent(trb_exchange *exchange, double now) {
    trb_container *container = exchange->container;
    if (container && now < container->settling_until) {
        retry(exchange, now);
        return;
    }
    if (container) trb_container_forget(container);
    trb_exchange_finish(exchange);
}

/* The gateway can answer a plain 404 for a missing container too, so it is looked up, once. */
static void on_absent(trb_exchange *exchange) {
    exchange->outcome.absent = exchange->container->exists;
    if (exchange->outcome.absent || exchange->outcome.maybe_applied) trb_exchange_finish(exchange);
    else trb_exchange_side_trip(exchange, CONFIRMATION, TRB_READ_CONTAINER);
}

static void on_done(trb_exchange *exchange) {
    trb_operation_kind kind = exchange->operation.kind;
    trb_error *error = &exchange->outcome.error;
    error->code = TRB_OK;
    if (kind == TRB_READ_CONTAINER || kind == TRB_CREATE_CONTAINER) {
        (void)trb_container_learn(exchange->container, trb_buffer_text(&exchange->reply.body),
                                  error);
    } else if (trb_operation_is_on_items(kind)) {
        exchange->container->exists = true;
        exchange->container->settling_until = 0;
    }
    trb_exchange_finish(exchange);
}

/* A credential that may read items but not their container has shown that it exists. */
static bool settles_confirmation(trb_exchange *exchange) {
    const trb_response *response = &exchange->response;
    trb_error ignored;
    if (response->verdict == TRB_DONE)
        (void)trb_container_learn(exchange->container, trb_buffer_text(&exchange->reply.body),
                                  &ignored);
    else if (response->verdict != TRB_REFUSED || response->status != 403 || response->foreign)
        return false;
    exchange->container->exists = exchange->outcome.absent = true;
    exchange->outcome.status = 404;
    exchange->outcome.substatus = 0;
    trb_error_set(&exchange->outcome.error, TRB_NOT_FOUND, "the item does not exist (HTTP 404)");
    trb_exchange_finish(exchange);
    return true;
}

/* If no endpoint describes the account, the operation goes ahead with what was known. */
static void on_discovery(trb_exchange *exchange, double now) {
    trb_regions *regions = &exchange->account->regions;
    bool learnt = exchange->response.verdict == TRB_DONE &&
                  trb_regions_update(regions, trb_buffer_text(&exchange->reply.body), now);
    if (learnt || !trb_regions_for_discovery(regions, ++exchange->discovery_index))
        exchange->purpose = OPERATION;
}

static void record(trb_exchange *exchange) {
    const trb_response *response = &exchange->response;
    trb_outcome *outcome = &exchange->outcome;
    outcome->status = response->status;
    outcome->substatus = response->substatus;
    outcome->retry_after = response->retry_after;
    size_t size = response->activity_id.size < sizeof outcome->activity_id &&
                          !trb_text_has_control(response->activity_id)
                      ? response->activity_id.size
                      : 0;
    if (size > 0) memcpy(outcome->activity_id, response->activity_id.data, size);
    outcome->activity_id[size] = '\0';

    /* After a 404, 409 or 412 too: without its token, the next read could see the old item again.
     */
    if (trb_operation_is_on_items(current(exchange)->kind) && response->verdict != TRB_LAGGING &&
        !response->foreign)
        trb_session_merge(&exchange->container->session, response->session_token);
    if (response->verdict != TRB_DONE) {
        trb_response_explain(response, &exchange->reply, &exchange->request, &outcome->error);
        trb_credential_redact(&exchange->account->credential, outcome->error.message);
    }
}

static void react(trb_exchange *exchange, double now) {
    switch (exchange->response.verdict) {
    case TRB_DONE: on_done(exchange); break;
    case TRB_ABSENT: on_absent(exchange); break;
    case TRB_REFUSED: trb_exchange_finish(exchange); break;
    case TRB_NO_PARENT: on_no_parent(exchange, now); break;
    case TRB_BUSY: wait_out_throttling(exchange, now); break;
    case TRB_CONTENDED: retry(exchange, now); break;
    case TRB_LAGGING:
        exchange->needs_write_region = true;
        retry(exchange, now);
        break;
    case TRB_MOVED:
    case TRB_UNREACHED: retry_elsewhere(exchange, now); break;
    case TRB_BAD_TOKEN: on_bad_token(exchange, now); break;
    case TRB_NO_VERDICT: on_no_verdict(exchange, now); break;
    }
}

void trb_exchange_react(trb_exchange *exchange, double now) {
    trb_totals *totals = &exchange->account->totals;
    trb_reply_fail(&exchange->reply, TRB_REPLY_BROKEN, "the attempt was given up");
    trb_response_read(&exchange->response, &exchange->reply, current(exchange)->kind);
    exchange->phase = READY;
    exchange->outcome.request_charge += exchange->response.request_charge;
    totals->request_charge += exchange->response.request_charge;
    totals->bytes_received += (int64_t)exchange->reply.body.size;

    if (exchange->purpose == DISCOVERY) {
        on_discovery(exchange, now);
        return;
    }
    record(exchange);
    if (exchange->purpose == OPERATION || !settles_confirmation(exchange)) react(exchange, now);
}
