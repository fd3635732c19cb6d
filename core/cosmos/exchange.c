#include "cosmos/exchange.h"

#include <math.h>
#include <stdlib.h>

#include "cosmos/exchange_state.h"
#include "cosmos/request.h"

enum {
    CONNECT_SECONDS = 10,
    READ_SECONDS = 6,
    WRITE_SECONDS = 10,
    SILENCES = 2,               /* after so many, an attempt gets all the time that is left */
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
    exchange->stays_home = operation->never_hedge;
    exchange->has_partition_key = operation->partition_key.data != NULL;
    /* A bulk request has many keys, so its throttling and its outages go by its range. */
    bool is_by_range = operation->kind == TRB_BULK && operation->target;
    exchange->pass.key = trb_text_hash(is_by_range ? trb_text_of(operation->target->range_id)
                                                   : operation->partition_key,
                                       TRB_HASH_SEED);
    exchange->retries = exchange->pauses = exchange->throttle_retries = 0;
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

/* A call that waited out its time fails as the last scout did. */
static void finish_late(trb_exchange *exchange, double now) {
    trb_outcome *outcome = &exchange->outcome;
    const trb_outage *outage =
        exchange->last_action == TRB_STAND_BY ? trb_route_outage(exchange, now) : NULL;
    if (outage) {
        const trb_outage_failure *latest = &outage->latest;
        outcome->status = latest->status;
        outcome->substatus = latest->substatus;
        trb_error_set(&outcome->error, latest->error.code,
                      "the call ran out of time in an outage; the client's last attempt: %s",
                      latest->error.message);
        outcome->error.reason = latest->error.reason;
        trb_exchange_finish(exchange);
    } else if (exchange->last_action == TRB_QUEUE) {
        finish_early(exchange, TRB_THROTTLED, "queue",
                     "the call ran out of time behind others that the service is throttling");
    } else {
        finish_early(exchange, TRB_TIMEOUT, NULL, "the call ran out of time");
    }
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
    else if (now >= exchange->deadline) finish_late(exchange, now);
}

/* A read that has met silence needs its time for the next region, and leaves this to others. */
static bool may_read_regions(const trb_exchange *exchange) {
    return exchange->purpose == OPERATION && !exchange->is_hedge &&
           !(is_reading(exchange) && exchange->silences > 0);
}

static trb_step choose(trb_exchange *exchange, trb_time now) {
    trb_account *account = exchange->account;
    trb_step step = {TRB_SEND, exchange->deadline - now.monotonic, 0};
    const trb_lane *lane = lane_ahead(exchange, now.monotonic);
    const trb_outage *outage = trb_route_outage(exchange, now.monotonic);
    if (now.monotonic < exchange->resume_at) {
        step = (trb_step){TRB_WAIT, exchange->resume_at - now.monotonic, 0};
    } else if (!trb_credential_is_usable(&account->credential, now.wall)) {
        step.action = TRB_AUTHORIZE;
    } else if (may_read_regions(exchange) &&
               trb_regions_claim_refresh(&account->regions, now.monotonic)) {
        trb_lookup_begin(exchange, DISCOVERY);
        exchange->first_discovery =
            trb_regions_first_for_discovery(&account->regions, now.monotonic);
    } else if (outage) {
        step.action = TRB_STAND_BY;
        step.line = exchange->outage_line = trb_outage_line(outage, exchange->pauses > 0);
    } else if (exchange->purpose == CONFIRMATION || exchange->purpose == IDENTIFICATION) {
        step.action = TRB_LOOK_UP;
    } else if (lane) {
        step.action = TRB_QUEUE;
        step.line = trb_text_hash(
            trb_buffer_text(&exchange->container->id),
            trb_text_hash(trb_buffer_text(&exchange->container->database_id), lane->key));
    }
    exchange->last_action = step.action;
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
    if (exchange->last_action == TRB_STAND_BY) {
        trb_outage *outage = trb_route_outage(exchange, now);
        bool has_failed = exchange->pauses > 0;
        /* Its outage is over. If another holds it up, it must not block this line meanwhile. */
        if (!outage || trb_outage_line(outage, has_failed) != exchange->outage_line) return 0;
        double pause = trb_outage_take_turn(outage, has_failed, now);
        exchange->is_scout |= pause == 0;
        return pause;
    }
    trb_throttle *throttle = throttle_of(exchange);
    return throttle ? trb_throttle_take_turn(throttle, &exchange->pass, alone, now) : 0;
}

/* A dead connection is silent, so an attempt that can be repeated does not wait out the deadline.
 * The first leaves half of a short one for a fresh connection. But the service may only be slow, so
 * the second is cut short only if that leaves twice as long, and the third never is. A write gets
 * more than a read, since its repeat can end as unknown. */
static double patience(const trb_exchange *exchange, double remaining, bool has_fallback) {
    int silences = exchange->silences;
    if (exchange->purpose == DISCOVERY || (has_fallback && silences < SILENCES))
        return fmin(remaining / 3, REGION_SECONDS);
    double seconds = is_reading(exchange) ? READ_SECONDS : WRITE_SECONDS;
    if (!is_repeatable(exchange) || exchange->retries >= retry_limit(exchange) ||
        silences >= SILENCES || (silences > 0 && remaining < 3 * seconds))
        return remaining;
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
        lane_ahead(exchange, now.monotonic) || trb_route_outage(exchange, now.monotonic))
        return NULL;

    trb_route_choice route = trb_route(exchange, now.monotonic);
    trb_endpoint endpoint = *route.endpoint;
    request->endpoint = endpoint;
    request->body = body_of(exchange);
    request->timeout = remaining;
    request->patience = patience(exchange, remaining, route.has_fallback);
    request->connect_timeout = fmin(fmax(remaining / 2, fmin(remaining, 2)), CONNECT_SECONDS);
    const trb_session *session = exchange->container ? &exchange->container->session : NULL;
    if (trb_request_render(request, current(exchange), &account->credential, session, now.wall,
                           &exchange->outcome.error) != TRB_OK) {
        trb_exchange_finish(exchange);
        return NULL;
    }
    trb_reply_reset(&exchange->reply);
    exchange->phase = SENDING;
    if (exchange->purpose != DISCOVERY) exchange->is_scout = false;
    exchange->is_detour = route.is_detour;
    exchange->token_generation = account->credential.generation;
    if (exchange->purpose == OPERATION) {
        if (is_reading(exchange))
            trb_regions_note_read(&account->regions, &endpoint, now.monotonic);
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
