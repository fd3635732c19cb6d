#include "cosmos/exchange_state.h"

/* How long one sign that a container exists, or does not, answers for it. */
enum { EXISTS_SECONDS = 2, MISSING_SECONDS = 1 };

void trb_lookup_begin(trb_exchange *exchange, purpose why) {
    trb_operation operation = {.kind = why == DISCOVERY ? TRB_READ_ACCOUNT : TRB_READ_CONTAINER,
                               .container = exchange->container};
    exchange->purpose = why;
    exchange->discoveries = 0;
    if (trb_operation_prepare(&operation, &exchange->lookup, &exchange->outcome.error) != TRB_OK)
        trb_exchange_finish(exchange);
}

static void end_as_not_found(trb_exchange *exchange) {
    trb_container *container = exchange->container;
    trb_outcome *outcome = &exchange->outcome;
    outcome->absent = container->exists;
    outcome->status = 404;
    outcome->substatus = 0;
    if (container->exists) {
        container->absent_without_token |= !exchange->absent_with_token;
        trb_error_set(&outcome->error, TRB_NOT_FOUND, "the item does not exist (HTTP 404)");
    } else {
        trb_error_set(&outcome->error, TRB_NOT_FOUND,
                      "the database or container does not exist (HTTP 404, %.*s/%.*s)",
                      TRB_SHOW(trb_buffer_text(&container->database_id)),
                      TRB_SHOW(trb_buffer_text(&container->id)));
    }
    outcome->error.reason = container->exists ? "item" : "container";
    trb_exchange_finish(exchange);
}

/* A 404 from an item's partition brings a session token. One without may be for the container. */
static bool is_confirmed(const trb_exchange *exchange, double now) {
    const trb_container *container = exchange->container;
    if (container->looked_up_at > exchange->sent_at) return true;
    if (!container->exists)
        return !exchange->absent_with_token && container->looked_up_at > 0 &&
               now < container->looked_up_at + MISSING_SECONDS;
    return now < container->seen_at + EXISTS_SECONDS &&
           (exchange->absent_with_token || container->absent_without_token);
}

static bool is_out_of_retries(const trb_exchange *exchange) {
    return exchange->retries > retry_limit(exchange);
}

static void end_identification(trb_exchange *exchange) {
    exchange->purpose = OPERATION;
    if (exchange->era != exchange->container->era) {
        exchange->restarted = true;
        exchange->retries = 0;
    } else if (is_out_of_retries(exchange)) {
        trb_exchange_finish(exchange);
    }
}

void trb_lookup_reconsider(trb_exchange *exchange, double now) {
    if (exchange->purpose == CONFIRMATION && is_confirmed(exchange, now))
        end_as_not_found(exchange);
    else if (exchange->purpose == IDENTIFICATION &&
             (exchange->era != exchange->container->era ||
              exchange->container->looked_up_at > exchange->sent_at))
        end_identification(exchange);
}

/* If no endpoint describes the account, the operation goes ahead with what was known. */
static void on_account(trb_exchange *exchange, double now) {
    trb_regions *regions = &exchange->account->regions;
    bool learnt = exchange->response.verdict == TRB_DONE &&
                  trb_regions_update(regions, trb_buffer_text(&exchange->reply.body), now);
    exchange->discoveries++;
    if (learnt || exchange->discoveries > regions->count) exchange->purpose = OPERATION;
}

/* A credential that may read items but not their container has shown that it exists. */
static bool on_container(trb_exchange *exchange, double now) {
    const trb_response *response = &exchange->response;
    trb_container *container = exchange->container;
    bool forbidden =
        response->verdict == TRB_REFUSED && response->status == 403 && !response->foreign;
    if (response->verdict != TRB_DONE && !forbidden) return false;

    /* With no id to compare, tokens that outlast every retry are taken to be another's. */
    if (exchange->purpose == IDENTIFICATION && is_out_of_retries(exchange) &&
        (forbidden || !container->rid.text[0] || container->has_unsigned_tokens))
        trb_container_start_afresh(container);
    trb_error ignored;
    if (!forbidden)
        (void)trb_container_learn(container, trb_buffer_text(&exchange->reply.body), &ignored);
    container->exists = true;
    container->seen_at = container->looked_up_at = now;
    if (exchange->purpose == CONFIRMATION) end_as_not_found(exchange);
    else end_identification(exchange);
    return true;
}

bool trb_lookup_react(trb_exchange *exchange, double now) {
    if (exchange->purpose != DISCOVERY) return on_container(exchange, now);
    on_account(exchange, now);
    return true;
}
