/* The inside of an exchange, shared by its parts: exchange.c makes attempts, routing.c says where
 * they go, reaction.c decides what follows each, and metadata_lookups.c asks what that decision
 * needs to know. */
#ifndef TRB_EXCHANGE_STATE_H
#define TRB_EXCHANGE_STATE_H

#include "cosmos/exchange.h"

typedef enum { FINISHED, READY, SENDING } phase;

/* What the next request is for. */
typedef enum {
    OPERATION,
    DISCOVERY,     /* where are the account's regions? */
    CONFIRMATION,  /* was that 404 for the item, or for its container? */
    IDENTIFICATION /* is this the container that our session tokens are from? */
} purpose;

struct trb_exchange {
    trb_account *account;
    trb_container *container;
    trb_retry_policy policy;
    double started;
    double deadline;
    double resume_at;

    phase phase;
    purpose purpose;
    int retries; /* those that count towards the limit */
    int pauses;
    int silences;
    int lags;
    int throttle_retries;
    int64_t successes_at_last_429;
    trb_pass pass;
    trb_action last_action;
    uint32_t outage_line;
    bool is_scout;   /* it has its turn in an outage */
    bool is_hedge;   /* it stays with `request.endpoint` */
    bool is_detour;  /* the last attempt went round a slow home region */
    bool stays_home; /* it takes no detour, and has no hedges */
    bool has_partition_key;
    uint32_t next_write_region; /* a trb_endpoint_id, while it looks for a partition that moved */
    size_t first_discovery;     /* an index for trb_regions_for_discovery */
    size_t discoveries;         /* how many endpoints it has asked since */
    bool may_resend;
    bool token_replaced;
    bool needs_write_region;
    bool restarted; /* on a container that was made again */
    bool absent_with_token;

    /* How things stood when the operation was last sent. */
    double sent_at;
    unsigned token_generation;
    unsigned era;

    trb_error interruption;
    trb_prepared operation;
    trb_prepared lookup;
    trb_buffer body;
    trb_text payload;
    size_t payload_at;
    trb_request request;
    trb_reply reply;
    trb_response response;
    trb_outcome outcome;
};

static inline const trb_prepared *current(const trb_exchange *exchange) {
    return exchange->purpose == OPERATION ? &exchange->operation : &exchange->lookup;
}

static inline bool is_reading(const trb_exchange *exchange) {
    return trb_operations[current(exchange)->kind].effect == TRB_READS;
}

/* Whether an attempt that got no verdict may be followed by another. */
static inline bool is_repeatable(const trb_exchange *exchange) {
    return is_reading(exchange) || exchange->may_resend;
}

static inline bool retries_until_deadline(const trb_exchange *exchange) {
    return exchange->policy.max_retries == TRB_UNTIL_DEADLINE;
}

static inline int retry_limit(const trb_exchange *exchange) {
    return retries_until_deadline(exchange) ? TRB_DEFAULT_RETRIES : exchange->policy.max_retries;
}

/* NULL unless the next request spends the container's throughput. */
static inline trb_throttle *throttle_of(const trb_exchange *exchange) {
    return trb_operation_is_on_items(current(exchange)->kind) ? &exchange->container->throttle
                                                              : NULL;
}

/* Takes in the attempt that has ended, and leaves the exchange finished or ready for the next. */
void trb_exchange_react(trb_exchange *exchange, double now);

/* Ends with whatever `outcome.error` holds. */
void trb_exchange_finish(trb_exchange *exchange);

typedef struct {
    const trb_endpoint *endpoint;
    bool has_fallback; /* another could be asked if this one is silent */
    bool is_detour;
} trb_route_choice;

/* Where the next attempt goes. */
trb_route_choice trb_route(const trb_exchange *exchange, double now);
bool trb_route_is_by_partition(const trb_exchange *exchange);

/* The outage that the next attempt has to wait out, or NULL. */
trb_outage *trb_route_outage(const trb_exchange *exchange, double now);

/* These tell the client's other calls how the attempt went. */
void trb_route_failed(trb_exchange *exchange, double now);
void trb_route_answered(trb_exchange *exchange, double now);

void trb_lookup_begin(trb_exchange *exchange, purpose why);

/* Ends the metadata lookup if another exchange has found its answer meanwhile. */
void trb_lookup_reconsider(trb_exchange *exchange, double now);

/* Takes in a metadata lookup's response. False when it is to be treated like the operation's own.
 */
bool trb_lookup_react(trb_exchange *exchange, double now);

#endif
