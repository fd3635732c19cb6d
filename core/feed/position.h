/* Where a change feed stands: the service's etag for each span of keys. It names no range, so it
 * holds through splits and merges. */
#ifndef TRB_FEED_POSITION_H
#define TRB_FEED_POSITION_H

#include "cosmos/container.h"
#include "query/seal.h"

enum {
    TRB_MAX_FEED_PARTS = 4096,
    TRB_MAX_FEED_POSITION_BYTES = 512 * 1024,
    TRB_FEED_LAPS = 16, /* see `lap` */
};

/* The last second that an HTTP date can spell. */
#define TRB_LATEST_FEED_START INT64_C(253402300799)

/* How far a part has come in the job at hand, or in a pass of reads. replies.c moves it on. */
typedef enum {
    TRB_PART_OPEN,
    TRB_PART_NEAR_END, /* a page seems to have reached the end, so the range's "now" is pinned next
                        */
    TRB_PART_PINNED,   /* as `goal` */
    TRB_PART_DONE,
} trb_feed_stage;

typedef struct {
    trb_target target; /* it has a range's id once it is aimed */
    char etag[96];     /* empty at the beginning */
    bool is_quiet;     /* its last answer left nothing behind */
    trb_feed_stage stage;
    int64_t goal; /* an LSN */
} trb_feed_part;

/* It owns `parts`. */
typedef struct {
    trb_buffer parts;      /* at least one, in order, with no gap */
    trb_rid container_rid; /* whose etags they are */
    int64_t since;         /* the first second whose changes are wanted; 0 for all */
    size_t turn;           /* the part to ask next */
    unsigned lap; /* while some parts are behind, the quiet ones are asked in lap 0 alone */
} trb_feed_position;

static inline size_t trb_feed_part_count(const trb_feed_position *position) {
    return position->parts.size / sizeof(trb_feed_part);
}

static inline trb_feed_part *trb_feed_part_at(const trb_feed_position *position, size_t index) {
    return (trb_feed_part *)position->parts.data + index;
}

/* False unless `etag` can be sent back as a place in the feed. */
bool trb_feed_part_set_etag(trb_feed_part *part, trb_text etag);

/* Makes it the beginning of that span. */
trb_status trb_feed_position_begin(trb_feed_position *position, const trb_span *span,
                                   trb_error *error);

/* Forgets how far each part has come in a pass. */
void trb_feed_position_reopen(trb_feed_position *position);

bool trb_feed_position_is_within(const trb_feed_position *position, const trb_span *span);

/* Keeps only the keys of that span. If it has none of them, that is TRB_ARGUMENT. */
trb_status trb_feed_position_clip(trb_feed_position *position, const trb_span *span,
                                  trb_error *error);

/* Aims each part at the range that now has its keys. After a split, each successor goes on from
 * the same etag. After a merge the parts stay apart, until their etags are the same. */
trb_status trb_feed_position_aim(trb_feed_position *position, const trb_range_map *map,
                                 trb_error *error);

/* Adds the text to `out`. A position past the limits is TRB_TOO_LARGE. */
trb_status trb_feed_position_write(const trb_feed_position *position, const trb_digest *feed,
                                   trb_buffer *out, trb_error *error);

/* `position` starts zeroed. A wrong text is TRB_ARGUMENT. */
trb_status trb_feed_position_read(trb_text text, const trb_digest *feed,
                                  trb_feed_position *position, trb_error *error);

void trb_feed_position_free(trb_feed_position *position);

#endif
