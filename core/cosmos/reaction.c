#include <math.h>

#include "cosmos/exchange_state.h"
#include "cosmos/hedge.h"

enum {
    FAILING_REGION_SECONDS = 60,
    REMOVED_REGION_SECONDS = 300,
    DISCOVERY_PAUSE_SECONDS = 2,    /* once failures keep coming */
    DISCOVERY_PAUSE_FOR_READS = 10, /* they find another region without it */
    THROTTLE_RETRIES_IN_A_ROW = 9,
    SUSPICIOUS_LAGS = 2, /* the second is the write region's */
};

/* A write that is cancelled sooner than this may only have had an impatient caller. */
static const double TELLING_SILENCE_SECONDS = 0.5;

/* Schedules another attempt, or ends with the last one's failure if time or tries have run out. */
static void retry_after(trb_exchange *exchange, double delay, bool allowed, double now) {
    if (exchange->interruption.code != TRB_OK) return;
    if (!allowed || now + delay >= exchange->deadline) {
        trb_exchange_finish(exchange);
        return;
    }
    exchange->resume_at = now + delay;
    exchange->account->totals.retries++;
}

/* Whether the endpoint has a transient failure. Until Cosmos has answered once, a
 * failure to reach it is more likely a wrong name, port or proxy. */
static bool is_outage(const trb_exchange *exchange) {
    const trb_response *response = &exchange->response;
    if (response->verdict == TRB_MOVED) return true;
    return (response->verdict == TRB_UNREACHED || response->verdict == TRB_NO_VERDICT) &&
           exchange->account->has_answered && exchange->reply.state != TRB_REPLY_OVERSIZED &&
           (!response->foreign || response->status >= 500);
}

static void retry(trb_exchange *exchange, double now) {
    bool is_transient = is_outage(exchange) || exchange->response.verdict == TRB_CONTENDED;
    bool allowed = true;
    if (!is_transient || !retries_until_deadline(exchange)) {
        allowed = exchange->retries < retry_limit(exchange);
        exchange->retries++;
    }
    double delay = trb_backoff(&exchange->policy, exchange->pauses++, now);
    retry_after(exchange, fmax(delay, exchange->response.retry_after), allowed, now);
}

static void note_throttling(trb_exchange *exchange, double now) {
    trb_throttle *throttle = throttle_of(exchange);
    exchange->account->totals.throttled++;
    if (throttle)
        trb_throttle_refused(throttle, exchange->pass.key, exchange->response.retry_after,
                             exchange->sent_at, now);
}

static void wait_out_throttling(trb_exchange *exchange, double now) {
    trb_throttle *throttle = throttle_of(exchange);
    double hint = exchange->response.retry_after;
    int allowed = exchange->policy.max_throttle_retries;
    note_throttling(exchange, now);
    if (allowed == TRB_WHILE_OTHERS_SUCCEED) {
        allowed = THROTTLE_RETRIES_IN_A_ROW;
        if (throttle && throttle->successes != exchange->successes_at_last_429) {
            exchange->successes_at_last_429 = throttle->successes;
            exchange->throttle_retries = 0;
        }
    }
    int done = exchange->throttle_retries++;
    retry_after(exchange, hint >= 0 ? hint : trb_backoff(&exchange->policy, done, now),
                done < allowed, now);
}

/* An attempt that its caller stopped says nothing about the endpoint, unless it is a write that had
 * long gone unanswered. Reads are stopped whenever a hedge wins. */
static bool counts_against_endpoint(const trb_exchange *exchange, double now) {
    if (exchange->interruption.code == TRB_OK) return true;
    return !is_reading(exchange) && exchange->reply.sent &&
           now - exchange->sent_at >= TELLING_SILENCE_SECONDS;
}

/* Reads go elsewhere for a while. A write has only one region, which may have moved. This is for
 * the client's later calls too, so it does not depend on whether this one goes on. */
static void doubt_region(trb_exchange *exchange, double now) {
    trb_regions *regions = &exchange->account->regions;
    bool gone = exchange->response.substatus == TRB_REGION_GONE;
    bool moved = exchange->response.verdict == TRB_MOVED;
    if (!counts_against_endpoint(exchange, now)) return;
    if (gone || !moved)
        trb_regions_avoid(regions, &exchange->request.endpoint,
                          now + (gone ? REMOVED_REGION_SECONDS : FAILING_REGION_SECONDS));
    if (exchange->is_hedge || exchange->is_detour) return;
    regions->follows |= moved;
    exchange->needs_write_region = false;
    bool keeps_failing = trb_route_is_by_partition(exchange) || trb_route_outage(exchange, now);
    if (moved || !is_reading(exchange))
        trb_regions_expire(regions, exchange->sent_at, keeps_failing ? DISCOVERY_PAUSE_SECONDS : 0);
    else if (exchange->response.status == 0)
        trb_regions_expire(regions, exchange->sent_at, DISCOVERY_PAUSE_FOR_READS);
}

static void retry_elsewhere(trb_exchange *exchange, double now) {
    doubt_region(exchange, now);
    retry(exchange, now);
}

static void on_no_verdict(trb_exchange *exchange, double now) {
    bool has_answered = exchange->reply.state == TRB_REPLY_OVERSIZED;
    exchange->outcome.maybe_applied |= !is_reading(exchange);
    if (!has_answered) doubt_region(exchange, now);
    if (exchange->interruption.code != TRB_OK) return;
    if (is_repeatable(exchange) && !has_answered) retry(exchange, now);
    else trb_exchange_finish(exchange);
}

/* Tokens from before the container was made again are ahead of every replica, for good. */
static void on_lag(trb_exchange *exchange, double now) {
    const trb_container *container = exchange->container;
    bool is_last = exchange->retries >= retry_limit(exchange);
    bool doubts_tokens =
        throttle_of(exchange) && !exchange->restarted &&
        (container->session.ranges || container->era != exchange->era) &&
        (is_last || (++exchange->lags == SUSPICIOUS_LAGS && container->rid.text[0]));
    exchange->needs_write_region = true;
    if (doubts_tokens) {
        exchange->retries++;
        trb_lookup_begin(exchange, IDENTIFICATION);
    } else {
        retry(exchange, now);
    }
}

static void on_bad_token(trb_exchange *exchange, double now) {
    trb_credential *credential = &exchange->account->credential;
    bool replaceable = credential->is_renewable && !exchange->token_replaced;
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
    if (container) {
        trb_container_start_afresh(container);
        container->exists = false;
        container->looked_up_at = now;
    }
    trb_exchange_finish(exchange);
}

/* The gateway can answer a plain 404 for a missing container too. */
static void on_absent(trb_exchange *exchange) {
    exchange->absent_with_token = exchange->response.session_token.data != NULL;
    if (exchange->outcome.maybe_applied) trb_exchange_finish(exchange);
    else trb_lookup_begin(exchange, CONFIRMATION);
}

static void on_done(trb_exchange *exchange, double now) {
    trb_operation_kind kind = exchange->operation.kind;
    trb_error *error = &exchange->outcome.error;
    error->code = TRB_OK;
    if (exchange->response.is_throttled) note_throttling(exchange, now);
    if (kind == TRB_READ_CONTAINER || kind == TRB_CREATE_CONTAINER) {
        (void)trb_container_learn(exchange->container, trb_buffer_text(&exchange->reply.body),
                                  error);
    }
    if (exchange->container && trb_operations[kind].resource != TRB_DATABASE) {
        exchange->container->exists = true;
        exchange->container->seen_at = now;
    }
    trb_exchange_finish(exchange);
}

static void record(trb_exchange *exchange) {
    const trb_response *response = &exchange->response;
    trb_outcome *outcome = &exchange->outcome;
    outcome->status = response->status;
    outcome->substatus = response->substatus;
    outcome->position = response->position;
    outcome->retry_after = response->retry_after;
    size_t size = response->activity_id.size < sizeof outcome->activity_id &&
                          !trb_text_has_control(response->activity_id)
                      ? response->activity_id.size
                      : 0;
    if (size > 0) memcpy(outcome->activity_id, response->activity_id.data, size);
    outcome->activity_id[size] = '\0';

    if (response->verdict != TRB_DONE) {
        trb_response_explain(response, &exchange->reply, &exchange->request, &outcome->error);
        trb_credential_redact(&exchange->account->credential, outcome->error.message);
    }
}

/* From a 404, 409 or 412 too: without its token, the next read could see the old item again. */
static void learn_from_partition(trb_exchange *exchange, double now) {
    const trb_response *response = &exchange->response;
    trb_container *container = exchange->container;
    trb_verdict verdict = response->verdict;
    if (verdict == TRB_LAGGING || response->foreign) return;
    if (!is_reading(exchange)) trb_hedge_note_write(exchange, now);
    trb_container_identify(container, response->container_rid);
    trb_session_merge(&container->session, response->session_token);
    if (verdict == TRB_DONE || response->session_token.data) container->settling_until = 0;
    if (response->status != 0 &&
        (verdict == TRB_DONE || verdict == TRB_ABSENT || verdict == TRB_REFUSED))
        trb_throttle_succeeded(&container->throttle, exchange->pass.key, now);
}

/* A region other than the home region may just be behind. So what it lacks or refuses is no answer,
 * and no reason to doubt the session, the container or the credential. */
static bool needs_home_region(const trb_exchange *exchange) {
    if (!exchange->is_hedge && !exchange->is_detour) return false;
    switch (exchange->response.verdict) {
    case TRB_DONE: return !trb_hedge_has_found(exchange);
    case TRB_ABSENT:
    case TRB_REFUSED:
    case TRB_NO_PARENT:
    case TRB_LAGGING:
    case TRB_BAD_TOKEN: return true;
    default: return false;
    }
}

static void react(trb_exchange *exchange, double now) {
    if (needs_home_region(exchange)) {
        exchange->stays_home = true;
        /* A hedge just ends: its read is still asking there. */
        if (exchange->is_hedge) trb_exchange_finish(exchange);
        else exchange->outcome.error.code = TRB_OK;
        return;
    }
    switch (exchange->response.verdict) {
    case TRB_DONE: on_done(exchange, now); break;
    case TRB_ABSENT: on_absent(exchange); break;
    case TRB_REFUSED: trb_exchange_finish(exchange); break;
    case TRB_NO_PARENT: on_no_parent(exchange, now); break;
    case TRB_BUSY: wait_out_throttling(exchange, now); break;
    case TRB_CONTENDED: retry(exchange, now); break;
    case TRB_LAGGING: on_lag(exchange, now); break;
    case TRB_MOVED:
    case TRB_UNREACHED: retry_elsewhere(exchange, now); break;
    case TRB_BAD_TOKEN: on_bad_token(exchange, now); break;
    case TRB_NO_VERDICT: on_no_verdict(exchange, now); break;
    }
}

void trb_exchange_react(trb_exchange *exchange, double now) {
    trb_totals *totals = &exchange->account->totals;
    trb_reply_fail(&exchange->reply, TRB_REPLY_BROKEN, "the attempt was given up");
    trb_response_read(&exchange->response, &exchange->reply, current(exchange));
    exchange->phase = READY;
    exchange->outcome.request_charge += exchange->response.request_charge;
    totals->request_charge += exchange->response.request_charge;
    totals->bytes_received += (int64_t)exchange->reply.body.size;

    bool is_from_cosmos = exchange->response.status != 0 && !exchange->response.foreign;
    exchange->account->has_answered |= is_from_cosmos;
    if (exchange->purpose != DISCOVERY) {
        exchange->silences += exchange->reply.state == TRB_REPLY_TIMED_OUT;
        if (is_from_cosmos && !is_outage(exchange)) trb_route_answered(exchange, now);
    }
    if (exchange->purpose != OPERATION && trb_lookup_react(exchange, now)) return;
    if (throttle_of(exchange)) learn_from_partition(exchange, now);
    record(exchange);
    if (is_outage(exchange) && counts_against_endpoint(exchange, now))
        trb_route_failed(exchange, now);
    react(exchange, now);
}
