/* The inside of a feed, shared by its parts: feed.c chooses each step, and replies.c takes in what
 * comes back. */
#ifndef TRB_FEED_STATE_H
#define TRB_FEED_STATE_H

#include "feed/feed.h"
#include "feed/position.h"
#include "query/page.h"
#include "query/scope.h"

typedef enum {
    STARTING,
    AIMING,     /* by what the client knows of the container, if that will do */
    DESCRIBING, /* which container is it, and how many parts has its key? */
    MAPPING,    /* which ranges are there? */
    ASKING,
    FINISHED
} trb_feed_phase;

struct trb_feed {
    trb_feed_job job;
    trb_container *container;
    trb_buffer key; /* a JSON array; empty for every key */
    bool may_be_prefix;
    int64_t page_size;
    trb_digest identity; /* of the container and the key */

    trb_feed_phase phase;
    trb_scope scope;
    trb_error failure;
    trb_feed_position position;
    trb_feed_result result;

    trb_range_reader ranges;
    trb_rid aimed_rid;  /* the container that the parts are aimed at */
    unsigned aimed_era; /* and its era then */
    bool is_aim_stale;
    bool is_map_stale;  /* at the start */
    bool has_looked_up; /* what the client knows of the container is no older than this job */
    int stalls;         /* how often in a row the aim has been stale */
    bool must_wait;

    bool is_pinning; /* these requests ask where "now" is */
    size_t asked_count;
    size_t asked[TRB_MAX_RANGES_AT_ONCE]; /* each request's part, or ANSWERED */
};

#define ANSWERED SIZE_MAX

#endif
