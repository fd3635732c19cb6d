/* Makes one sequence of rows out of a query's cursors. */
#ifndef TRB_MERGE_H
#define TRB_MERGE_H

#include "query/range_cursor.h"

typedef enum {
    TRB_BY_SORT_KEY, /* and among equal keys by cursor, so that few cursors are part-way through */
    TRB_BY_RANGE,
    TRB_AS_THEY_COME
} trb_merge_order;

/* It owns its buffers. Set the first three fields, and zero the rest. */
typedef struct {
    const trb_plan *plan;
    trb_merge_order order;
    /* A sorted query with a limit resumes from its first row, and counts the rows that it passes
     * over. Any count that a continuation brought could be made up, to get past the limit. */
    bool rereads;

    trb_range_cursors cursors;
    size_t current; /* the cursor that an unsorted merge is reading */
    trb_buffer heap;
    bool is_starved; /* a cursor that could have the next row needs a page */

    trb_buffer resumed_key;
    int64_t passed_over;

    uint64_t run; /* counts the different sort keys so far */
    trb_buffer last_key, last_values;
    bool lacks_row_numbers;
} trb_merge;

/* Adds the cursors of a position, whose sort values are empty at the first row. */
trb_status trb_merge_start(trb_merge *merge, const trb_position *position, trb_error *error);

/* Takes in the pages that have come, and cursors that were aimed. */
trb_status trb_merge_settle(trb_merge *merge, trb_error *error);

/* The cursor whose head is the next row. NULL at the end, and when the merge is starved. */
trb_range_cursor *trb_merge_peek(trb_merge *merge);

/* Takes the head of that cursor. The row is valid until its cursor gets another page. */
trb_status trb_merge_take(trb_merge *merge, trb_range_cursor *cursor, trb_error *error);

/* Adds the sort values and segments from which the rest can be read. They point into the merge. */
void trb_merge_locate(const trb_merge *merge, trb_position *position);

void trb_merge_free(trb_merge *merge);

#endif
