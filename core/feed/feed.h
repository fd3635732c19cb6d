/* One job on a container's change feed, as a state machine that does no I/O. A driver runs it as it
 * runs a query (query/query.h), until TRB_QUERY_FINISH, and then takes the result. All that lasts
 * from one job to the next is the position, so a job that fails loses nothing.
 *
 * Its promise: reads that each start at the position which the last one gave bring every item's
 * latest version, or a failure.
 *
 * Reads form passes. A pass ends once each range has been read to its end, each in its own time,
 * since those of a busy container are never all quiet at once. */
#ifndef TRB_FEED_H
#define TRB_FEED_H

#include "query/query.h"

typedef struct trb_feed trb_feed;

typedef enum {
    TRB_FEED_MAP,     /* see that the container's map is known */
    TRB_FEED_START,   /* make a position at the beginning, or at `since` */
    TRB_FEED_PIN,     /* make a position after all that has been written */
    TRB_FEED_READ,    /* read a page after `position` */
    TRB_FEED_MEASURE, /* estimate how many changes follow `position` */
} trb_feed_job;

/* All text is copied. */
typedef struct {
    trb_feed_job job;
    trb_container *container; /* it outlasts the feed */
    trb_text partition_key;   /* the JSON of its parts, joined by commas; no text for every key */
    bool may_be_prefix;
    trb_text position;
    bool continues_pass; /* that of the read which gave `position`; otherwise a pass begins */
    int64_t since;       /* a Unix time, which is included */
    int64_t page_size;   /* 0 for the usual, and -1 for large. The service may give more */
    bool is_map_stale;   /* the ranges are read again, even if the client knows them */
} trb_feed_options;

typedef struct {
    /* The service's replies, each of which may have no rows. They are parsed only once, by the
     * driver, which uses them up. If one is not a page, the job has failed after all. */
    trb_buffer pages[TRB_MAX_RANGES_AT_ONCE];
    size_t page_count;
    bool is_caught_up; /* the pass has ended: all that was written before it has been given */
    int64_t lag;
} trb_feed_result;

trb_status trb_feed_new(const trb_feed_options *options, trb_feed **feed, trb_error *error);
void trb_feed_free(trb_feed *feed);

/* These five are as a query's. */
trb_status trb_feed_advance(trb_feed *feed, trb_query_step *step, trb_error *error);
bool trb_feed_is_asking(const trb_feed *feed, size_t number);
void trb_feed_request(const trb_feed *feed, size_t number, trb_operation *operation);
void trb_feed_receive(trb_feed *feed, size_t number, const trb_response *response, trb_text reply);
bool trb_feed_recover(trb_feed *feed, size_t number, int status, int substatus);

/* NULL until the job has finished well. */
trb_feed_result *trb_feed_result_of(trb_feed *feed);

/* Adds the position after a job that has its result to `out`. */
trb_status trb_feed_write_position(const trb_feed *feed, trb_buffer *out, trb_error *error);

/* Adds to `out` the position of only that span's keys, given one of the whole container's feed. */
trb_status trb_feed_clip(const trb_container *container, trb_text position, const trb_span *span,
                         trb_buffer *out, trb_error *error);

#endif
