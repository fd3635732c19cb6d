#include "feed/position.h"

enum { VERSION = 1 };

static void add_part(trb_feed_position *position, const trb_feed_part *part) {
    trb_buffer_add(&position->parts, (trb_text){(const char *)part, sizeof *part});
}

static trb_feed_part *last_part(const trb_feed_position *position) {
    size_t count = trb_feed_part_count(position);
    return count > 0 ? trb_feed_part_at(position, count - 1) : NULL;
}

/* What is between the quotes is opaque. Without them it could be "*", which passes over changes;
 * and local servers that have no feed give a bare 1, and then 304 for ever. */
bool trb_feed_part_set_etag(trb_feed_part *part, trb_text etag) {
    if (etag.size < 2 || etag.size >= sizeof part->etag || etag.data[etag.size - 1] != '"')
        return false;
    for (size_t i = 0; i < etag.size; i++)
        if (etag.data[i] <= ' ' || etag.data[i] > '~') return false;
    memcpy(part->etag, etag.data, etag.size);
    part->etag[etag.size] = '\0';
    return true;
}

trb_status trb_feed_position_begin(trb_feed_position *position, const trb_span *span,
                                   trb_error *error) {
    add_part(position, &(trb_feed_part){.target.span = *span});
    return trb_buffer_status(&position->parts, error);
}

void trb_feed_position_reopen(trb_feed_position *position) {
    for (size_t i = 0; i < trb_feed_part_count(position); i++)
        trb_feed_part_at(position, i)->stage = TRB_PART_OPEN;
}

bool trb_feed_position_is_within(const trb_feed_position *position, const trb_span *span) {
    return trb_epk_compare(&trb_feed_part_at(position, 0)->target.span.min, &span->min) >= 0 &&
           trb_epk_compare(&last_part(position)->target.span.max, &span->max) <= 0;
}

trb_status trb_feed_position_clip(trb_feed_position *position, const trb_span *span,
                                  trb_error *error) {
    size_t kept = 0;
    for (size_t i = 0; i < trb_feed_part_count(position); i++) {
        trb_feed_part part = *trb_feed_part_at(position, i);
        trb_span *own = &part.target.span;
        if (trb_epk_compare(&own->min, &span->min) < 0) own->min = span->min;
        if (trb_epk_compare(&own->max, &span->max) > 0) own->max = span->max;
        if (trb_epk_compare(&own->min, &own->max) < 0) *trb_feed_part_at(position, kept++) = part;
    }
    if (kept == 0) return TRB_FAIL(error, TRB_ARGUMENT, "the position has none of the span's keys");
    position->parts.size = kept * sizeof(trb_feed_part);
    position->turn = position->lap = 0;
    return TRB_OK;
}

static void add_or_join(trb_feed_position *position, const trb_feed_part *part,
                        const trb_range_map *map) {
    trb_feed_part *last = last_part(position);
    if (!last || strcmp(last->target.range_id, part->target.range_id) != 0 ||
        strcmp(last->etag, part->etag) != 0) {
        add_part(position, part);
        return;
    }
    trb_span both = {last->target.span.min, part->target.span.max};
    trb_range_map_cut(map, &both, &last->target);
    last->is_quiet &= part->is_quiet;
    if (part->stage < last->stage) last->stage = part->stage;
    if (part->goal > last->goal) last->goal = part->goal;
}

trb_status trb_feed_position_aim(trb_feed_position *position, const trb_range_map *map,
                                 trb_error *error) {
    trb_feed_position aimed = *position;
    aimed.parts = (trb_buffer){0};
    aimed.turn = 0;
    for (size_t i = 0; i < trb_feed_part_count(position); i++) {
        trb_feed_part part = *trb_feed_part_at(position, i);
        if (i == position->turn) aimed.turn = trb_feed_part_count(&aimed);
        for (trb_span rest = part.target.span; trb_range_map_cut(map, &rest, &part.target);)
            add_or_join(&aimed, &part, map);
    }
    if (aimed.turn == trb_feed_part_count(&aimed) && aimed.turn > 0) aimed.turn--;
    trb_feed_position_free(position);
    *position = aimed;
    return trb_buffer_status(&position->parts, error);
}

trb_status trb_feed_position_write(const trb_feed_position *position, const trb_digest *feed,
                                   trb_buffer *out, trb_error *error) {
    size_t count = trb_feed_part_count(position);
    trb_buffer bytes = {0};
    trb_put_number(&bytes, VERSION);
    trb_put_text(&bytes, trb_text_of(position->container_rid.text));
    trb_put_number(&bytes, (uint64_t)position->since);
    trb_put_number(&bytes, position->turn);
    trb_put_number(&bytes, position->lap);
    trb_put_text(&bytes, trb_text_of(trb_feed_part_at(position, 0)->target.span.min.hex));
    for (size_t i = 0; i < count; i++) {
        const trb_feed_part *part = trb_feed_part_at(position, i);
        trb_put_text(&bytes, trb_text_of(part->target.span.max.hex));
        trb_put_text(&bytes, trb_text_of(part->etag));
        trb_put_number(&bytes, 2 * (uint64_t)part->stage + part->is_quiet);
        if (part->stage == TRB_PART_PINNED) trb_put_number(&bytes, (uint64_t)part->goal);
    }

    trb_status status = trb_buffer_status(&bytes, error);
    if (count > TRB_MAX_FEED_PARTS || trb_sealed_size(bytes.size) > TRB_MAX_FEED_POSITION_BYTES)
        status = TRB_FAIL(error, TRB_TOO_LARGE,
                          "the feed's position would be over %d KiB, or name over %d ranges",
                          TRB_MAX_FEED_POSITION_BYTES / 1024, TRB_MAX_FEED_PARTS);
    if (status == TRB_OK) status = trb_seal(trb_buffer_text(&bytes), feed, out, error);
    trb_buffer_free(&bytes);
    return status;
}

/* `part` is the one before, whose end is the start of this one. */
static bool take_part(trb_text *rest, trb_feed_part *part) {
    *part = (trb_feed_part){.target.span.min = part->target.span.max};
    trb_span *span = &part->target.span;
    if (!trb_epk_read(trb_take_text(rest), &span->max)) return false;
    trb_text etag = trb_take_text(rest);
    uint64_t progress = trb_take_number(rest, 2 * TRB_PART_DONE + 1);
    part->is_quiet = progress % 2;
    part->stage = (trb_feed_stage)(progress / 2);
    if (part->stage == TRB_PART_PINNED) part->goal = (int64_t)trb_take_number(rest, INT64_MAX);
    return rest->data && (etag.size == 0 || trb_feed_part_set_etag(part, etag)) &&
           trb_epk_compare(&span->min, &span->max) < 0 &&
           trb_epk_compare(&span->max, &TRB_ALL_KEYS.max) <= 0;
}

static bool take_position(trb_text rest, trb_feed_position *position) {
    if (trb_take_number(&rest, VERSION) != VERSION) return false;
    trb_text rid = trb_take_text(&rest);
    if (rid.size > 0 && !trb_rid_read(rid, &position->container_rid)) return false;
    position->since = (int64_t)trb_take_number(&rest, TRB_LATEST_FEED_START);
    position->turn = (size_t)trb_take_number(&rest, TRB_MAX_FEED_PARTS);
    position->lap = (unsigned)trb_take_number(&rest, TRB_FEED_LAPS - 1);
    trb_feed_part part = {0};
    if (!trb_epk_read(trb_take_text(&rest), &part.target.span.max)) return false;
    size_t count = 0;
    for (; rest.size > 0; count++) {
        if (count == TRB_MAX_FEED_PARTS || !take_part(&rest, &part)) return false;
        add_part(position, &part);
    }
    return position->turn < count;
}

trb_status trb_feed_position_read(trb_text text, const trb_digest *feed,
                                  trb_feed_position *position, trb_error *error) {
    if (text.size > TRB_MAX_FEED_POSITION_BYTES) return TRB_WRONG_CONTINUATION(error);
    trb_buffer bytes = {0};
    trb_status status = trb_unseal(text, feed, &bytes, error);
    if (status == TRB_OK && !take_position(trb_buffer_text(&bytes), position))
        status = TRB_WRONG_CONTINUATION(error);
    trb_buffer_free(&bytes);
    return status == TRB_OK ? trb_buffer_status(&position->parts, error) : status;
}

void trb_feed_position_free(trb_feed_position *position) { trb_buffer_free(&position->parts); }
