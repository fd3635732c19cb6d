/* A range's cursor gives the rows of one span of keys, a page at a time. A query has a list of
 * them. */
#ifndef TRB_RANGE_CURSOR_H
#define TRB_RANGE_CURSOR_H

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
} trb_range_cursor;

/* Zero-initialized is empty. The cursors are in the order of their spans. */
typedef struct {
    trb_buffer list;
} trb_range_cursors;

/* The run of the row after which a query resumed. A cursor that has given no row has run 0. */
enum { TRB_FIRST_RUN = 1 };

static inline size_t trb_range_cursors_count(const trb_range_cursors *cursors) {
    return cursors->list.size / sizeof(trb_range_cursor);
}

static inline trb_range_cursor *trb_range_cursors_at(const trb_range_cursors *cursors,
                                                     size_t index) {
    return (trb_range_cursor *)cursors->list.data + index;
}

static inline bool trb_range_cursor_needs_page(const trb_range_cursor *cursor) {
    return !cursor->has_ended && !trb_page_head(&cursor->page);
}

static inline bool trb_range_cursor_is_done(const trb_range_cursor *cursor) {
    return cursor->has_ended && !trb_page_head(&cursor->page);
}

/* Notes the token that came with a page, or no text after the last. */
trb_status trb_range_cursor_turn(trb_range_cursor *cursor, trb_text token, trb_error *error);

trb_status trb_range_cursors_add(trb_range_cursors *cursors, const trb_segment *segment,
                                 trb_error *error);

/* Aims each cursor that needs a page at the range that now has its keys. One that spans several
 * becomes several, each of which goes on from the same token. */
trb_status trb_range_cursors_aim(trb_range_cursors *cursors, const trb_range_map *map,
                                 const trb_plan *plan, trb_error *error);

void trb_range_cursors_free(trb_range_cursors *cursors);

#endif
