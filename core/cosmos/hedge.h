/* A hedge is a second exchange for a slow read. It asks one other region, once. A driver runs them
 * side by side, and interrupts the rest when one has a final answer. */
#ifndef TRB_HEDGE_H
#define TRB_HEDGE_H

#include "cosmos/exchange.h"

/* Only reads of items and queries are hedged. False too once the account is known to forbid it or
 * to have one region, and after trb_hedge_note_write has ruled the partition key out. */
bool trb_hedge_is_possible(const trb_exchange *exchange, double now);

/* Takes in the reply to a write of items. One that lost a race may have been built on a stale
 * hedge, and the next would be too. So its partition key is read only at home for a while. */
void trb_hedge_note_write(const trb_exchange *write, double now);

/* Whether the last reply holds what was read. Only then does another region speak for the home
 * region: if it has no item, no rows or a refusal, it may just be behind. */
bool trb_hedge_has_found(const trb_exchange *exchange);

/* How many regions a hedge of this exchange could go to now. */
size_t trb_hedge_count(const trb_exchange *exchange, double now);

/* Makes an exchange that has just begun the hedge of `read` with that number, from 1. False if
 * there is no region for it. */
bool trb_hedge_begin(trb_exchange *exchange, const trb_exchange *read, size_t number, double now);

/* Whether a finished exchange has an answer that no other region would better. */
bool trb_hedge_is_final(const trb_exchange *exchange);

/* Adds the loser's attempts, charge and time to the winner's outcome, and counts the loss against
 * its region. */
void trb_hedge_absorb(trb_exchange *winner, const trb_exchange *loser, double now);

#endif
