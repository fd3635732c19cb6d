/* The inside of an exchange, shared by its two halves: exchange.c makes attempts, and reaction.c
 * decides what follows each. */
#ifndef TRB_EXCHANGE_STATE_H
#define TRB_EXCHANGE_STATE_H

#include "cosmos/exchange.h"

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

static inline const trb_prepared *current(const trb_exchange *exchange) {
    return exchange->purpose == OPERATION ? &exchange->operation : &exchange->side_trip;
}

/* Takes in the attempt that has ended, and leaves the exchange finished or ready for the next. */
void trb_exchange_react(trb_exchange *exchange, double now);

/* Ends with whatever `outcome.error` holds. */
void trb_exchange_finish(trb_exchange *exchange);

void trb_exchange_side_trip(trb_exchange *exchange, purpose why, trb_operation_kind kind);

#endif
