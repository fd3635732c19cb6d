/* The body of a planned query's request to one range. */
#ifndef TRB_STATEMENT_H
#define TRB_STATEMENT_H

#include "query/plan.h"

/* Where an ORDER BY starts. The values travel as parameters, and never as SQL. */
typedef struct {
    trb_text sort_values; /* from a row that has a sort key; empty for the first row */
    bool is_inclusive;
} trb_start;

/* `original` is the body that was planned: {"query": ..., "parameters": [...]}. */
void trb_statement_write(trb_buffer *out, const trb_plan *plan, trb_text original, trb_start start);

/* Whether the plan has a place for a start. */
bool trb_statement_can_start_later(const trb_plan *plan);

#endif
