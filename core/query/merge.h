/* Makes one sequence of rows out of a query's streams. */
#ifndef TRB_MERGE_H
#define TRB_MERGE_H

#include "query/stream.h"

typedef enum {
    TRB_BY_SORT_KEY, /* and among equal keys by stream, so that few streams are part-way through */
    TRB_BY_STREAM,
    TRB_AS_THEY_COME
} trb_merge_order;

/* It owns its buffers. Set the first three fields, and zero the rest. */
typedef struct {
    const trb_plan *plan;
    trb_merge_order order;
    /* A sorted query with a limit resumes from its first row, and counts the rows that it passes
     * over. Any count that a continuation brought could be made up, to get past the limit. */
    bool rereads;

    trb_streams streams;
    size_t current; /* the stream that an unsorted merge is reading */
    trb_buffer heap;
    bool is_starved; /* a stream that could have the next row needs a page */

    trb_buffer resumed_key;
    int64_t passed_over;

    uint64_t run; /* counts the different sort keys so far */
    trb_buffer last_key, last_values;
    bool lacks_row_numbers;
} trb_merge;

/* Adds the streams of a position, whose sort values are empty at the first row. */
trb_status trb_merge_start(trb_merge *merge, const trb_position *position, trb_error *error);

/* Takes in the pages that have come, and streams that were aimed. */
trb_status trb_merge_settle(trb_merge *merge, trb_error *error);

/* The stream whose head is the next row. NULL at the end, and when the merge is starved. */
trb_stream *trb_merge_peek(trb_merge *merge);

/* Takes the head of that stream. The row is valid until its stream gets another page. */
trb_status trb_merge_take(trb_merge *merge, trb_stream *stream, trb_error *error);

/* Adds the sort values and segments from which the rest can be read. They point into the merge. */
void trb_merge_locate(const trb_merge *merge, trb_position *position);

void trb_merge_free(trb_merge *merge);

#endif
