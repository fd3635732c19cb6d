/* The inside of a query, shared by its parts: query.c chooses each step, replies.c takes in what
 * comes back, and resumption.c starts the cursors and says where they stand. */
#ifndef TRB_QUERY_STATE_H
#define TRB_QUERY_STATE_H

#include "query/answer.h"
#include "query/query.h"
#include "query/scope.h"
#include "query/shape.h"

/* A query for one whole key is direct: it goes to the gateway as it was written. So does one that
 * has no plan, since the gateway can serve some of those alone. */
typedef enum {
    STARTING,
    DESCRIBING, /* is the key a whole one, or a prefix? */
    PLANNING,
    MAPPING, /* which ranges are there? */
    READING,
    ENDED
} trb_query_phase;

struct trb_query {
    trb_container *container;
    trb_buffer body;
    trb_buffer key; /* a JSON array; empty for every key */
    int64_t page_size;
    trb_digest identity; /* of the container, the key and the body */
    trb_position start;
    trb_shape shape;
    bool may_be_prefix;
    bool is_resumed;

    bool is_direct;
    bool came_in_parts; /* a direct query needed one page and got several, so it is being planned */
    trb_query_phase phase;
    trb_scope scope;
    trb_error failure;
    trb_span span;
    trb_plan plan;
    trb_error plan_refusal; /* why we cannot follow it, for when the gateway cannot do without */
    trb_merge merge;
    trb_answer answer;
    trb_page incoming;

    trb_range_reader ranges;
    trb_buffer mapped_rid;    /* the container that the cursors' ranges are from */
    trb_buffer container_rid; /* the one that its rows are from */
    int stalls;               /* how often in a row the ranges have had to be read */
    bool is_map_stale;
    bool must_wait;

    bool asked_for_pages;
    size_t lookahead; /* how many cursors a merge by range asks at once */
    size_t asked_count;
    size_t asked[TRB_MAX_RANGES_AT_ONCE]; /* each request's cursor, or ANSWERED */
};

#define ANSWERED SIZE_MAX

static inline bool needs_one_page(const trb_query *query) {
    return query->is_direct && trb_shape_needs_one_page(query->shape);
}

/* Whether the query can be resumed after any page, as far as its text and plan show. */
bool trb_query_can_resume(const trb_query *query);

/* These start the cursors, at the first row or where the query resumed. */
trb_status trb_query_start_direct(trb_query *query, trb_error *error);
trb_status trb_query_start_planned(trb_query *query, trb_error *error);

/* Aims the cursors by the container's map, which is known, and goes on to read them. */
trb_status trb_query_aim(trb_query *query, trb_error *error);

#endif
