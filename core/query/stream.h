/* The rows of one span of keys, a page at a time; and a query's list of such streams. */
#ifndef TRB_STREAM_H
#define TRB_STREAM_H

#include "query/continuation.h"
#include "query/page.h"
#include "query/plan.h"

/* It owns its buffers. */
typedef struct {
    trb_target target;     /* without a range's id, the gateway routes the request */
    trb_buffer page_token; /* the service's continuation that gave `page` */
    trb_buffer next_token;
    trb_page page;
    bool has_answered;
    bool has_ended; /* no page follows this one */

    /* What an earlier process had read, where the query resumed. */
    trb_progress resumed;
    trb_ties resumed_ties;

    /* These are the merge's. */
    trb_buffer sort_key; /* of the page's head, while it is in the heap */
    bool is_in_heap;
    uint64_t run; /* the last run of equal sort keys that it gave a row to */
    trb_ties ties;
} trb_stream;

/* Zero-initialized is empty. The streams are in the order of their spans. */
typedef struct {
    trb_buffer list;
} trb_streams;

/* The run of the row after which a query resumed. A stream that has given no row has run 0. */
enum { TRB_FIRST_RUN = 1 };

static inline size_t trb_streams_count(const trb_streams *streams) {
    return streams->list.size / sizeof(trb_stream);
}

static inline trb_stream *trb_streams_at(const trb_streams *streams, size_t index) {
    return (trb_stream *)streams->list.data + index;
}

static inline bool trb_stream_needs_page(const trb_stream *stream) {
    return !stream->has_ended && !trb_page_head(&stream->page);
}

static inline bool trb_stream_is_done(const trb_stream *stream) {
    return stream->has_ended && !trb_page_head(&stream->page);
}

/* Notes the token that came with a page, or no text after the last. */
trb_status trb_stream_turn(trb_stream *stream, trb_text token, trb_error *error);

trb_status trb_streams_add(trb_streams *streams, const trb_segment *segment, trb_error *error);

/* Aims each stream that needs a page at the range that now has its keys. One that spans several
 * becomes several, each of which goes on from the same token. */
trb_status trb_streams_aim(trb_streams *streams, const trb_range_map *map, const trb_plan *plan,
                           trb_error *error);

void trb_streams_free(trb_streams *streams);

#endif
