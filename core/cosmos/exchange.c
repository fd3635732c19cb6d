#include "cosmos/exchange.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cosmos/request.h"

enum {
    CONNECT_SECONDS = 10,
    PATIENCE_SECONDS = 5, /* for one endpoint, while there is another to ask */
    FAILING_REGION_SECONDS = 60,
    REMOVED_REGION_SECONDS = 300,
};

typedef enum { FINISHED, READY, SENDING } phase;

/* What the next request is for. Two side trips serve the operation itself. */
typedef enum { OPERATION, DISCOVERY, CONFIRMATION } purpose;

struct trb_exchange {
    trb_account *account;
    trb_container *container;
    trb_retry_policy policy;
    double started;
    double deadline;
    double resume_at;
    phase phase;
    purpose purpose;
    int retries;
    int throttle_retries;
    size_t discovery_index;
    unsigned token_generation;
    bool token_offered; /* TRB_AUTHORIZE was given for this attempt */
    bool token_replaced;
    bool needs_write_region;
    trb_status interruption;
    char interruption_reason[384];
    trb_prepared operation;
    trb_prepared side_trip;
    trb_buffer body;
    trb_request request;
    trb_reply reply;
    trb_response response;
    trb_outcome outcome;
};

trb_exchange *trb_exchange_new(trb_account *account, const trb_retry_policy *policy,
                               double deadline) {
    trb_exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange) return NULL;
    trb_account_retain(account);
    exchange->account = account;
    exchange->policy = *policy;
    exchange->deadline = deadline;
    return exchange;
}

void trb_exchange_free(trb_exchange *exchange) {
    if (!exchange) return;
    trb_account_return_buffer(exchange->account, &exchange->body);
    trb_account_return_buffer(exchange->account, &exchange->reply.body);
    trb_account_release(exchange->account);
    trb_prepared_free(&exchange->operation);
    trb_prepared_free(&exchange->side_trip);
    trb_request_free(&exchange->request);
    trb_reply_free(&exchange->reply);
    free(exchange);
}

trb_buffer *trb_exchange_body(trb_exchange *exchange, size_t expected_size) {
    if (!exchange->body.data)
        exchange->body = trb_account_borrow_buffer(exchange->account, expected_size);
    trb_buffer_clear(&exchange->body);
    return &exchange->body;
}

trb_status trb_exchange_begin(trb_exchange *exchange, const trb_operation *operation, double now,
                              trb_error *error) {
    TRB_TRY(trb_operation_prepare(operation, &exchange->operation, error));
    TRB_TRY(trb_buffer_status(&exchange->body, error));
    if (exchange->body.size > TRB_MAX_DOCUMENT_BYTES)
        return TRB_FAIL(error, TRB_TOO_LARGE,
                        "the request is %zu bytes of JSON, and Cosmos takes 2 MB",
                        exchange->body.size);
    if (exchange->outcome.attempts == 0) exchange->started = now;
    exchange->container = operation->container;
    exchange->phase = READY;
    exchange->purpose = OPERATION;
    exchange->retries = exchange->throttle_retries = 0;
    exchange->outcome.maybe_applied = exchange->needs_write_region = exchange->outcome.absent =
        false;
    exchange->outcome.kind = operation->kind;
    exchange->outcome.status = exchange->outcome.substatus = 0;
    exchange->outcome.retry_after = -1;
    exchange->outcome.error.code = TRB_OK;
    return TRB_OK;
}

static const trb_prepared *current(const trb_exchange *exchange) {
    return exchange->purpose == OPERATION ? &exchange->operation : &exchange->side_trip;
}

/* Ends with whatever `outcome.error` holds. */
static void finish(trb_exchange *exchange) {
    trb_outcome *outcome = &exchange->outcome;
    exchange->phase = FINISHED;
    if (outcome->error.code == TRB_OK || !exchange->outcome.maybe_applied) return;
    outcome->absent = false;
    trb_error_set(
        &outcome->error, TRB_OUTCOME_UNKNOWN,
        "the write may have been applied, since an attempt got no verdict; it ended as %s: %s",
        trb_status_names[outcome->error.code], outcome->error.message);
}

static void finish_early(trb_exchange *exchange, trb_status code, const char *reason) {
    trb_error *error = &exchange->outcome.error;
    bool tried = error->code != TRB_OK && code == TRB_TIMEOUT;
    trb_error_set(error, code, "%s%s%s", reason, tried ? "; the last attempt: " : "",
                  tried ? error->message : "");
    exchange->outcome.absent = false;
    finish(exchange);
}

static void take_side_trip(trb_exchange *exchange, purpose why, trb_operation_kind kind) {
    trb_operation operation = {.kind = kind, .container = exchange->container};
    exchange->purpose = why;
    if (trb_operation_prepare(&operation, &exchange->side_trip, &exchange->outcome.error) != TRB_OK)
        finish(exchange);
}

/* Schedules another attempt, or ends with the last one's failure if time or tries have run out. */
static void retry_after(trb_exchange *exchange, double delay, bool allowed, double now) {
    if (exchange->interruption != TRB_OK) return;
    if (!allowed || now + delay >= exchange->deadline) {
        finish(exchange);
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
        finish(exchange);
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
    finish(exchange);
}

/* The gateway can answer a plain 404 for a missing container too, so it is looked up, once. */
static void on_absent(trb_exchange *exchange) {
    exchange->outcome.absent = exchange->container->exists;
    if (exchange->outcome.absent || exchange->outcome.maybe_applied) finish(exchange);
    else take_side_trip(exchange, CONFIRMATION, TRB_READ_CONTAINER);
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
    finish(exchange);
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
    finish(exchange);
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
    case TRB_REFUSED: finish(exchange); break;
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

static void take_reply(trb_exchange *exchange, double now) {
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

static trb_action choose(trb_exchange *exchange, trb_time now) {
    trb_account *account = exchange->account;
    if (exchange->interruption != TRB_OK) {
        finish_early(exchange, exchange->interruption, exchange->interruption_reason);
    } else if (account->closed) {
        finish_early(exchange, TRB_INVALID_OPERATION, "the client is closed");
    } else if (now.monotonic >= exchange->deadline) {
        finish_early(exchange, TRB_TIMEOUT, "the call ran out of time");
    } else if (now.monotonic < exchange->resume_at) {
        return TRB_WAIT;
    } else if (trb_credential_is_due(&account->credential, now.wall) && !exchange->token_offered) {
        exchange->token_offered = true;
        return TRB_AUTHORIZE;
    } else if (exchange->purpose == OPERATION &&
               trb_regions_claim_refresh(&account->regions, now.monotonic)) {
        exchange->discovery_index = 0;
        take_side_trip(exchange, DISCOVERY, TRB_READ_ACCOUNT);
    }
    return exchange->phase == FINISHED ? TRB_FINISH : TRB_SEND;
}

trb_step trb_exchange_advance(trb_exchange *exchange, trb_time now) {
    if (exchange->phase == SENDING) take_reply(exchange, now.monotonic);
    trb_action action = exchange->phase == FINISHED ? TRB_FINISH : choose(exchange, now);
    exchange->outcome.duration = now.monotonic - exchange->started;
    return (trb_step){action, (action == TRB_WAIT ? exchange->resume_at : exchange->deadline) -
                                  now.monotonic};
}

/* Picks the endpoint, and says whether another could be asked if this one is silent. */
static bool route(trb_exchange *exchange, double now) {
    const trb_regions *regions = &exchange->account->regions;
    const trb_endpoint *endpoint;
    bool has_fallback = exchange->purpose == DISCOVERY;
    if (exchange->purpose == DISCOVERY)
        endpoint = trb_regions_for_discovery(regions, exchange->discovery_index);
    else if (trb_operations[current(exchange)->kind].effect != TRB_READS ||
             exchange->needs_write_region)
        endpoint = trb_regions_for_write(regions);
    else endpoint = trb_regions_for_read(regions, now, &has_fallback);
    exchange->request.endpoint = endpoint ? *endpoint : regions->given;
    return has_fallback;
}

const trb_request *trb_exchange_request(trb_exchange *exchange, trb_time now) {
    trb_account *account = exchange->account;
    trb_request *request = &exchange->request;
    double remaining = exchange->deadline - now.monotonic;
    if (exchange->phase != READY || account->closed || remaining <= 0) return NULL;

    request->timeout =
        route(exchange, now.monotonic) ? fmin(remaining / 3, PATIENCE_SECONDS) : remaining;
    request->connect_timeout = fmin(request->timeout, CONNECT_SECONDS);
    request->body = exchange->purpose == OPERATION && exchange->body.size > 0
                        ? trb_buffer_text(&exchange->body)
                        : TRB_NO_TEXT;
    const trb_session *session = exchange->container ? &exchange->container->session : NULL;
    if (trb_request_render(request, current(exchange), &account->credential, session, now.wall,
                           &exchange->outcome.error) != TRB_OK) {
        finish(exchange);
        return NULL;
    }
    if (!exchange->reply.body.data && trb_operations[exchange->operation.kind].effect == TRB_READS)
        exchange->reply.body = trb_account_borrow_buffer(account, SIZE_MAX);
    trb_reply_reset(&exchange->reply);
    exchange->phase = SENDING;
    exchange->token_offered = false;
    exchange->token_generation = account->credential.generation;
    exchange->outcome.attempts += exchange->purpose == OPERATION;
    account->totals.requests++;
    account->totals.bytes_sent += (int64_t)request->body.size;
    return request;
}

trb_reply *trb_exchange_reply(trb_exchange *exchange) { return &exchange->reply; }

void trb_exchange_interrupt(trb_exchange *exchange, trb_status code, const char *reason) {
    if (exchange->interruption != TRB_OK) return;
    exchange->interruption = code;
    (void)snprintf(exchange->interruption_reason, sizeof exchange->interruption_reason, "%s",
                   reason);
}

trb_outcome *trb_exchange_outcome(trb_exchange *exchange) { return &exchange->outcome; }

const trb_response *trb_exchange_response(const trb_exchange *exchange) {
    return &exchange->response;
}
