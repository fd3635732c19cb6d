/* The gateway's plan for a query: what to ask each range, and what is left for the client. */
#ifndef TRB_PLAN_H
#define TRB_PLAN_H

#include "cosmos/range_map.h"

enum { TRB_MAX_SORT_COLUMNS = 32 };

#define TRB_NO_LIMIT INT64_MAX

typedef enum {
    TRB_PLAIN,
    TRB_COUNT_OF,
    TRB_SUM_OF,
    TRB_MIN_OF,
    TRB_MAX_OF,
    TRB_AVG_OF
} trb_aggregate;

typedef struct {
    trb_aggregate aggregate;
    const char *alias; /* as JSON, without its quotes; NULL for SELECT VALUE */
} trb_column;

typedef enum {
    TRB_KEEP_REPEATS,
    TRB_DISTINCT,
    TRB_DISTINCT_IN_ORDER /* equal rows have equal sort keys */
} trb_distinct;

/* It owns its buffers, and its text points into `json`. */
typedef struct {
    trb_buffer json;
    trb_buffer sql; /* for each range; empty for the query as it was written */
    trb_text ranges;

    size_t sort_count;
    trb_text sort_expressions[TRB_MAX_SORT_COLUMNS]; /* JSON strings */
    bool descending[TRB_MAX_SORT_COLUMNS];

    trb_buffer columns; /* of trb_column; empty unless rows are combined */
    bool has_groups;
    trb_distinct distinct;
    int64_t offset, end; /* the answer is the rows from `offset` up to `end` */
} trb_plan;

/* Passes every row on as it comes. */
#define TRB_EMPTY_PLAN ((trb_plan){.end = TRB_NO_LIMIT})

/* `plan` starts empty. A plan with anything that we cannot do is TRB_BAD_REQUEST. */
trb_status trb_plan_read(trb_plan *plan, trb_text reply, trb_error *error);

/* False if the query's WHERE rules out every key of the span. */
bool trb_plan_covers(const trb_plan *plan, const trb_span *span);

/* Adds the sort key of a row's "orderByItems". */
trb_status trb_plan_add_sort_key(const trb_plan *plan, trb_text items, trb_buffer *out,
                                 trb_error *error);

static inline bool trb_plan_combines(const trb_plan *plan) { return plan->columns.size > 0; }

static inline bool trb_plan_is_limited(const trb_plan *plan) {
    return plan->offset > 0 || plan->end != TRB_NO_LIMIT;
}

/* Leaves it empty. */
void trb_plan_free(trb_plan *plan);

#endif
