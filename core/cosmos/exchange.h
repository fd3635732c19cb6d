/* One logical request, as a state machine that does no I/O. A driver runs it:
 *
 *     while ((step = trb_exchange_advance(exchange, now)).action != TRB_FINISH)
 *         TRB_SEND:      send trb_exchange_request(exchange, now), and fill trb_exchange_reply
 *         TRB_LOOK_UP:   the same, but after others that do: one answer may serve them all
 *         TRB_QUEUE:     come to the front of step.line, then see trb_exchange_take_turn
 *         TRB_STAND_BY:  the same during an outage, where the line is in order of arrival
 *         TRB_WAIT:      sleep for step.seconds
 *         TRB_AUTHORIZE: give the account's credential a new secret, or interrupt
 *
 * Its promise: a change is never applied twice, and once an attempt may have been applied, every
 * ending but success is TRB_OUTCOME_UNKNOWN. */
#ifndef TRB_EXCHANGE_H
#define TRB_EXCHANGE_H

#include "cosmos/account.h"
#include "cosmos/response.h"
#include "cosmos/retry.h"
#include "support/clock.h"

typedef struct trb_exchange trb_exchange;

typedef enum {
    TRB_SEND,
    TRB_LOOK_UP,
    TRB_QUEUE,
    TRB_STAND_BY,
    TRB_WAIT,
    TRB_AUTHORIZE,
    TRB_FINISH
} trb_action;

typedef struct {
    trb_action action;
    double seconds; /* how long to wait; otherwise, how long until the deadline */
    uint32_t line;  /* the same for all that queue together */
} trb_step;

typedef struct {
    trb_operation_kind kind;
    bool absent;        /* with TRB_NOT_FOUND: the container exists, and the item does not */
    bool maybe_applied; /* an attempt at a write got no verdict */
    int status;
    int substatus;
    int position; /* of the operation that sank a batch, from 1 */
    int attempts;
    double request_charge; /* summed over the attempts */
    double retry_after;    /* negative when not given */
    double duration;
    char activity_id[48];
    trb_error error;
} trb_outcome;

/* Holds a reference to `account`. NULL when memory is short. */
trb_exchange *trb_exchange_new(trb_account *account, const trb_retry_policy *policy,
                               double deadline);
void trb_exchange_free(trb_exchange *exchange);

/* An empty buffer for the request's body, to be filled before trb_exchange_begin. */
trb_buffer *trb_exchange_body(trb_exchange *exchange, size_t expected_size);

/* Checks and copies `operation`. A finished exchange may begin another, under the same deadline. */
trb_status trb_exchange_begin(trb_exchange *exchange, const trb_operation *operation, double now,
                              trb_error *error);

trb_step trb_exchange_advance(trb_exchange *exchange, trb_time now);

/* 0 if the first in line may leave it, or the seconds until it should ask again. `alone` if nobody
 * is or was in its way. */
double trb_exchange_take_turn(trb_exchange *exchange, bool alone, double now);

/* Dates and signs the attempt, so a driver that queues asks only when its turn has come. NULL when
 * there is nothing to send after all; the driver then just advances. */
const trb_request *trb_exchange_request(trb_exchange *exchange, trb_time now);
trb_reply *trb_exchange_reply(trb_exchange *exchange);

/* Ends the exchange at the next advance, unless a verdict has already arrived. The driver has
 * stopped any transfer first. */
void trb_exchange_interrupt(trb_exchange *exchange, const trb_error *why);

/* After TRB_FINISH. The response and the reply are the last attempt's. */
const char *trb_exchange_origin(const trb_exchange *exchange); /* of the last attempt, or "" */
trb_outcome *trb_exchange_outcome(trb_exchange *exchange);
const trb_response *trb_exchange_response(const trb_exchange *exchange);

#endif
