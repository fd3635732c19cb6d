/* Bulk requests: up to TRB_MAX_BATCH writes to one range, of which each succeeds or fails on its
 * own. No two are on one item, since the service promises no order among them.
 *
 * An exchange retries a request as a whole, until a reply settles at least one operation. Each
 * operation then has a fate. Anything unusual goes on as a point request, whose exchange has the
 * rule for it and gets the service's own words. */
#ifndef TRB_BULK_H
#define TRB_BULK_H

#include "cosmos/batch.h"
#include "cosmos/exchange.h"

typedef enum {
    TRB_BULK_APPLIED,
    TRB_BULK_FAILED,
    TRB_BULK_AGAIN,   /* in the next request to this range, which has fewer operations */
    TRB_BULK_REGROUP, /* its range is gone */
    TRB_BULK_ALONE,   /* as a point request */
} trb_bulk_fate;

/* Whether the client has read the container's definition, and the ranges of that container. */
bool trb_bulk_can_locate(const trb_container *container);

/* The range of `key`, a JSON array of its parts. False if its operations have to go alone. */
bool trb_bulk_locate(const trb_container *container, trb_text key, trb_target *range);

/* The fate of every operation of a request that failed as a whole. */
trb_bulk_fate trb_bulk_fate_of_all(const trb_exchange *exchange);

/* The fate of the operation that has `result` in the reply. It sets `outcome->maybe_applied`, and
 * for TRB_BULK_FAILED the rest of `outcome`. */
trb_bulk_fate trb_bulk_fate_of_one(const trb_exchange *exchange, const trb_batch_result *result,
                                   trb_outcome *outcome);

#endif
