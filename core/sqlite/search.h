/* Finding and counting entities by their index values. It runs on the caller's thread, so it goes
 * in steps of about a millisecond, each of which says where the next one starts. */
#ifndef TRB_SQLITE_SEARCH_H
#define TRB_SQLITE_SEARCH_H

#include "sqlite/indexes.h"
#include "support/buffer.h"

typedef struct {
    trb_text name;
    trb_index_range range;
} trb_search_condition;

/* An entity matches if it has a key in the range of every condition. */
typedef struct {
    const trb_stream_key *type; /* its entity id does not matter */
    trb_search_condition conditions[TRB_MAX_INDEXES];
    size_t count; /* at least 1; the first condition gives the order */
    bool descending;
} trb_search;

typedef struct {
    int64_t found;
    trb_index_key last; /* the next step is for what lies after this; empty at the end */
} trb_search_step;

trb_status trb_sqlite_count(trb_sqlite *store, const trb_search *search, trb_search_step *step,
                            trb_error *error);

/* `rows` gets a JSON array of at most `limit` objects, each with `entity_id` and `values`. */
trb_status trb_sqlite_search(trb_sqlite *store, const trb_search *search, int64_t limit,
                             trb_buffer *rows, trb_search_step *step, trb_error *error);

#endif
