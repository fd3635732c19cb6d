/* Where a query stands, and the sealed text that carries it to another process. */
#ifndef TRB_CONTINUATION_H
#define TRB_CONTINUATION_H

#include "cosmos/range_map.h"
#include "query/seal.h"

enum { TRB_MAX_CONTINUATION_BYTES = 32 * 1024, TRB_MAX_SEGMENTS = 128 };

/* Of the rows that have the last row's sort key. Without ORDER BY, that is every row. */
typedef enum { TRB_NONE_READ, TRB_SOME_READ, TRB_ALL_READ } trb_progress;

/* Which of those were read, by trb_row_number. An interval holds whichever way the index runs, and
 * in both halves of a split. A JOIN gives an item several rows, so the last item's are counted. */
typedef struct {
    uint64_t lowest, highest;
    uint64_t last, rows_of_last;
} trb_ties;

typedef struct {
    trb_span span;
    trb_progress progress;
    trb_text token; /* with TRB_SOME_READ: the service's continuation, or empty */
    trb_ties ties;  /* with TRB_SOME_READ */
} trb_segment;

/* Zero-initialized is empty. It owns its buffers. */
typedef struct {
    bool is_direct;         /* the gateway ran the query, without a plan */
    int64_t rows;           /* how many have counted towards OFFSET and LIMIT */
    trb_text container_rid; /* empty if unknown */
    trb_text sort_values;   /* the last row's; empty without ORDER BY */
    trb_buffer segments;    /* in order. Nothing is left to read between them */
    trb_buffer storage;     /* for the text of a position that was read */
} trb_position;

static inline trb_segment *trb_position_segments(const trb_position *position, size_t *count) {
    *count = position->segments.size / sizeof(trb_segment);
    return (trb_segment *)position->segments.data;
}

/* Joins it to the one before, where one segment can stand for both. */
void trb_position_add(trb_position *position, const trb_segment *segment);

void trb_position_free(trb_position *position);

/* Adds the text to `out`. A position past the limits is TRB_TOO_LARGE. */
trb_status trb_continuation_write(const trb_position *position, const trb_digest *query,
                                  trb_buffer *out, trb_error *error);

/* `position` starts empty. A wrong text is TRB_ARGUMENT. */
trb_status trb_continuation_read(trb_text text, const trb_digest *query, trb_position *position,
                                 trb_error *error);

#endif
