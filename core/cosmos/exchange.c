#include "cosmos/exchange.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cosmos/exchange_state.h"
#include "cosmos/request.h"

enum {
    CONNECT_SECONDS = 10,
    PATIENCE_SECONDS = 5, /* for one endpoint, while there is another to ask */
};

/* A new exchange takes the small buffers that the last one left with the account. */
static void trade_buffers(trb_exchange *exchange) {
    trb_buffer *own[TRB_KEPT_BUFFERS] = {&exchange->operation.link, &exchange->operation.headers,
                                         &exchange->request.url, &exchange->request.headers,
                                         &exchange->reply.headers};
    for (size_t i = 0; i < TRB_KEPT_BUFFERS && !exchange->account->closed; i++) {
        trb_buffer kept = exchange->account->kept[i];
        exchange->account->kept[i] = *own[i];
        *own[i] = kept;
    }
}

trb_exchange *trb_exchange_new(trb_account *account, const trb_retry_policy *policy,
                               double deadline) {
    trb_exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange) return NULL;
    trb_account_retain(account);
    exchange->account = account;
    exchange->policy = *policy;
    exchange->deadline = deadline;
    trade_buffers(exchange);
    return exchange;
}

void trb_exchange_free(trb_exchange *exchange) {
    if (!exchange) return;
    trb_account_return_buffer(exchange->account, &exchange->body);
    trb_account_return_buffer(exchange->account, &exchange->reply.body);
    trade_buffers(exchange);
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

static void finish_early(trb_exchange *exchange, trb_status code, const char *reason) {
    trb_error *error = &exchange->outcome.error;
    bool tried = error->code != TRB_OK && code == TRB_TIMEOUT;
    trb_error_set(error, code, "%s%s%s", reason, tried ? "; the last attempt: " : "",
                  tried ? error->message : "");
    exchange->outcome.absent = false;
    trb_exchange_finish(exchange);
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
        trb_exchange_side_trip(exchange, DISCOVERY, TRB_READ_ACCOUNT);
    }
    return exchange->phase == FINISHED ? TRB_FINISH : TRB_SEND;
}

trb_step trb_exchange_advance(trb_exchange *exchange, trb_time now) {
    if (exchange->phase == SENDING) trb_exchange_react(exchange, now.monotonic);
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
        trb_exchange_finish(exchange);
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
