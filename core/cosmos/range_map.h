/* Which physical partition, or range, holds which keys. An EPK, or effective partition key, is the
 * hash of a partition key in upper-case hex. Ranges split and merge and EPKs stay, so whatever must
 * last is kept by its span of EPKs, and is cut into targets by the current map. */
#ifndef TRB_RANGE_MAP_H
#define TRB_RANGE_MAP_H

#include "support/buffer.h"

typedef struct {
    char hex[128];
} trb_epk;

/* From `min` up to, and without, `max`. */
typedef struct {
    trb_epk min, max;
} trb_span;

#define TRB_ALL_KEYS ((trb_span){{""}, {"FF"}})

enum { TRB_RANGE_ID_BYTES = 24 };

/* Where one request goes. */
typedef struct {
    char range_id[TRB_RANGE_ID_BYTES];
    trb_span span;
    bool is_part; /* the range has more than the span */
} trb_target;

/* Zero-initialized is unknown. It owns its buffers. */
typedef struct {
    trb_buffer ranges;        /* of trb_target, in order, with no gap */
    trb_buffer container_rid; /* empty if the service did not say */
} trb_range_map;

/* False unless `hex` is an EPK. */
bool trb_epk_read(trb_text hex, trb_epk *epk);

/* The service pads some bounds with zeros, so trailing zeros make no difference. */
int trb_epk_compare_text(trb_text a, trb_text b);

static inline int trb_epk_compare(const trb_epk *a, const trb_epk *b) {
    return trb_epk_compare_text(trb_text_of(a->hex), trb_text_of(b->hex));
}

static inline bool trb_range_map_is_known(const trb_range_map *map) { return map->ranges.size > 0; }

/* Takes the part of `rest` that lies in one range off its start. False once nothing is left.
 *
 *     for (trb_span rest = span; trb_range_map_cut(map, &rest, &target);) */
bool trb_range_map_cut(const trb_range_map *map, trb_span *rest, trb_target *target);

void trb_range_map_free(trb_range_map *map);

void trb_target_add_headers(const trb_target *target, trb_buffer *headers);

/* Reads a map: send TRB_READ_RANGES with `etag`, if it has one, as If-None-Match, and add each
 * reply, until one is a 304; then finish. Zero-initialized is ready. It owns its buffers. */
typedef struct {
    trb_buffer etag;
    trb_buffer entries;
    trb_buffer parents;
    trb_buffer container_rid;
    int pages;
} trb_range_reader;

static inline trb_text trb_range_reader_etag(const trb_range_reader *reader) {
    return reader->etag.size > 0 ? trb_buffer_text(&reader->etag) : TRB_NO_TEXT;
}

trb_status trb_range_reader_add(trb_range_reader *reader, trb_text reply, trb_text etag,
                                trb_error *error);

/* Replaces `map`, and makes the reader ready again. False, with `map` as it was, if the ranges
 * overlap or leave a gap, as they can during a split: wait, and read them again. */
bool trb_range_reader_finish(trb_range_reader *reader, trb_range_map *map);

void trb_range_reader_free(trb_range_reader *reader);

/* The seconds to wait, once reading the map has not helped so many times in a row. */
double trb_range_pause(int stalls);

#endif
