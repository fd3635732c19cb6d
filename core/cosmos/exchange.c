#include "cosmos/exchange.h"

#include <math.h>
#include <stdlib.h>

#include "cosmos/exchange_state.h"
#include "cosmos/request.h"

enum {
    CONNECT_SECONDS = 10,
    REGION_SECONDS = 5,         /* for one endpoint, while there is another to ask */
    SLOWEST_UPLOAD = 64 * 1024, /* bytes a second */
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
    exchange->reply.spares = &account->spares;
    trade_buffers(exchange);
    return exchange;
}

void trb_exchange_free(trb_exchange *exchange) {
    if (!exchange) return;
    if (!exchange->account->closed) {
        trb_spares_return(&exchange->account->spares, &exchange->body);
        trb_spares_return(&exchange->account->spares, &exchange->reply.body);
    }
    trade_buffers(exchange);
    trb_account_release(exchange->account);
    trb_prepared_free(&exchange->operation);
    trb_prepared_free(&exchange->lookup);
    trb_request_free(&exchange->request);
    trb_buffer_free(&exchange->body);
    trb_reply_free(&exchange->reply);
    free(exchange);
}

trb_buffer *trb_exchange_body(trb_exchange *exchange, size_t expected_size) {
    trb_spares_lend(&exchange->account->spares, &exchange->body, expected_size);
    trb_buffer_clear(&exchange->body);
    return &exchange->body;
}

static uint32_t hash(trb_text text, uint32_t seed) {
    for (size_t i = 0; i < text.size; i++) seed = (seed ^ (unsigned char)text.data[i]) * 16777619U;
    return seed;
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
    exchange->payload = operation->payload;
    exchange->payload_at = operation->payload_at;
    exchange->phase = READY;
    exchange->purpose = OPERATION;
    exchange->may_resend =
        trb_operations[operation->kind].effect == TRB_WRITES_ONCE && !operation->never_resend;
    exchange->pass.key = hash(operation->partition_key, 2166136261U);
    exchange->retries = exchange->throttle_retries = 0;
    exchange->outcome.maybe_applied = exchange->needs_write_region = exchange->outcome.absent =
        false;
    exchange->outcome.kind = operation->kind;
    exchange->outcome.status = exchange->outcome.substatus = 0;
    exchange->outcome.retry_after = -1;
    exchange->outcome.error.code = TRB_OK;
    return TRB_OK;
}

static void finish_early(trb_exchange *exchange, trb_status code, const char *reason,
                         const char *words) {
    trb_error *error = &exchange->outcome.error;
    bool tried = error->code != TRB_OK && code == TRB_TIMEOUT;
    const char *cause = tried && !reason ? error->reason : reason;
    trb_error_set(error, code, "%s%s%s", words, tried ? "; the last attempt: " : "",
                  tried ? error->message : "");
    error->reason = cause;
    exchange->outcome.absent = false;
    trb_exchange_finish(exchange);
}

static const trb_lane *lane_ahead(const trb_exchange *exchange, double now) {
    trb_throttle *throttle = throttle_of(exchange);
    return throttle ? trb_throttle_lane(throttle, &exchange->pass, now) : NULL;
}

/* Ends the exchange if it cannot go on, or need not. */
static void review(trb_exchange *exchange, double now) {
    const trb_error *interruption = &exchange->interruption;
    trb_lookup_reconsider(exchange, now);
    if (exchange->phase == FINISHED) return;
    if (interruption->code != TRB_OK)
        finish_early(exchange, interruption->code, interruption->reason, interruption->message);
    else if (exchange->account->closed)
        finish_early(exchange, TRB_INVALID_OPERATION, "closed", "the client is closed");
    else if (now >= exchange->deadline && exchange->is_queued)
        finish_early(exchange, TRB_THROTTLED, "queue",
                     "the call ran out of time behind others that the service is throttling");
    else if (now >= exchange->deadline)
        finish_early(exchange, TRB_TIMEOUT, NULL, "the call ran out of time");
}

static trb_step choose(trb_exchange *exchange, trb_time now) {
    trb_account *account = exchange->account;
    trb_step step = {TRB_SEND, exchange->deadline - now.monotonic, 0};
    const trb_lane *lane = lane_ahead(exchange, now.monotonic);
    if (now.monotonic < exchange->resume_at) {
        step = (trb_step){TRB_WAIT, exchange->resume_at - now.monotonic, 0};
    } else if (!trb_credential_is_usable(&account->credential, now.wall)) {
        step.action = TRB_AUTHORIZE;
    } else if (exchange->purpose == OPERATION &&
               trb_regions_claim_refresh(&account->regions, now.monotonic)) {
        trb_lookup_begin(exchange, DISCOVERY);
    } else if (exchange->purpose == CONFIRMATION || exchange->purpose == IDENTIFICATION) {
        step.action = TRB_LOOK_UP;
    } else if (lane) {
        step.action = TRB_QUEUE;
        step.line = hash(trb_buffer_text(&exchange->container->id),
                         hash(trb_buffer_text(&exchange->container->database_id), lane->key));
    }
    exchange->is_queued = step.action == TRB_QUEUE;
    return step;
}

trb_step trb_exchange_advance(trb_exchange *exchange, trb_time now) {
    trb_step step = {TRB_FINISH, 0, 0};
    if (exchange->phase == SENDING) trb_exchange_react(exchange, now.monotonic);
    if (exchange->phase != FINISHED) review(exchange, now.monotonic);
    if (exchange->phase != FINISHED) step = choose(exchange, now);
    if (exchange->phase == FINISHED) step.action = TRB_FINISH;
    exchange->outcome.duration = now.monotonic - exchange->started;
    return step;
}

double trb_exchange_take_turn(trb_exchange *exchange, bool alone, double now) {
    trb_throttle *throttle = throttle_of(exchange);
    return throttle ? trb_throttle_take_turn(throttle, &exchange->pass, alone, now) : 0;
}

/* Picks the endpoint, and says whether another could be asked if this one is silent. */
static bool route(trb_exchange *exchange, double now) {
    const trb_regions *regions = &exchange->account->regions;
    const trb_endpoint *endpoint;
    bool has_fallback = exchange->purpose == DISCOVERY;
    if (exchange->purpose == DISCOVERY)
        endpoint = trb_regions_for_discovery(regions, exchange->discovery_index);
    else if (!is_reading(exchange) || exchange->needs_write_region)
        endpoint = trb_regions_for_write(regions);
    else endpoint = trb_regions_for_read(regions, now, &has_fallback);
    exchange->request.endpoint = endpoint ? *endpoint : regions->given;
    return has_fallback;
}

/* A dead connection is silent, so an attempt that can be repeated does not wait out the deadline.
 * These are the times of the .NET SDK; a write gets more, since its repeat can end as unknown. The
 * first also leaves half of a short deadline for a fresh connection. */
static double patience(const trb_exchange *exchange, double remaining) {
    static const double for_reads[] = {6, 6, 10}, for_writes[] = {10, 10, 10};
    int silences = exchange->silences;
    if (!is_repeatable(exchange) || silences >= (int)TRB_COUNT(for_reads) ||
        exchange->retries >= exchange->policy.max_retries)
        return remaining;
    double seconds = (is_reading(exchange) ? for_reads : for_writes)[silences];
    if (silences == 0) seconds = fmin(seconds, fmax(remaining / 2, is_reading(exchange) ? 0.5 : 2));
    return seconds + (double)trb_body_size(&exchange->request.body) / SLOWEST_UPLOAD;
}

static trb_body body_of(const trb_exchange *exchange) {
    trb_text text = trb_buffer_text(&exchange->body);
    if (exchange->purpose != OPERATION || text.size == 0) return (trb_body){0};
    if (!exchange->payload.data) return (trb_body){.head = text};
    return (trb_body){{text.data, exchange->payload_at},
                      exchange->payload,
                      trb_text_after(text, exchange->payload_at)};
}

const trb_request *trb_exchange_request(trb_exchange *exchange, trb_time now) {
    trb_account *account = exchange->account;
    trb_request *request = &exchange->request;
    double remaining = exchange->deadline - now.monotonic;
    if (exchange->phase != READY || account->closed || remaining <= 0 ||
        !trb_credential_is_usable(&account->credential, now.wall) ||
        lane_ahead(exchange, now.monotonic))
        return NULL;

    request->body = body_of(exchange);
    request->timeout = remaining;
    request->patience = route(exchange, now.monotonic) ? fmin(remaining / 3, REGION_SECONDS)
                                                       : patience(exchange, remaining);
    request->connect_timeout = fmin(fmax(remaining / 2, fmin(remaining, 2)), CONNECT_SECONDS);
    const trb_session *session = exchange->container ? &exchange->container->session : NULL;
    if (trb_request_render(request, current(exchange), &account->credential, session, now.wall,
                           &exchange->outcome.error) != TRB_OK) {
        trb_exchange_finish(exchange);
        return NULL;
    }
    trb_reply_reset(&exchange->reply);
    exchange->phase = SENDING;
    exchange->token_generation = account->credential.generation;
    if (exchange->purpose == OPERATION) {
        exchange->outcome.attempts++;
        exchange->sent_at = now.monotonic;
        exchange->era = exchange->container ? exchange->container->era : 0;
        exchange->pass = (trb_pass){.key = exchange->pass.key};
    }
    account->totals.requests++;
    account->totals.bytes_sent += (int64_t)trb_body_size(&request->body);
    return request;
}

trb_reply *trb_exchange_reply(trb_exchange *exchange) { return &exchange->reply; }

void trb_exchange_interrupt(trb_exchange *exchange, const trb_error *why) {
    if (exchange->interruption.code == TRB_OK) exchange->interruption = *why;
}

const char *trb_exchange_origin(const trb_exchange *exchange) {
    return exchange->request.endpoint.origin;
}

trb_outcome *trb_exchange_outcome(trb_exchange *exchange) { return &exchange->outcome; }

const trb_response *trb_exchange_response(const trb_exchange *exchange) {
    return &exchange->response;
}
