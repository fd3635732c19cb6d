#include "query/continuation.h"

enum { VERSION = 1 };

void trb_position_add(trb_position *position, const trb_segment *segment) {
    size_t count;
    trb_segment *segments = trb_position_segments(position, &count);
    trb_segment *last = count > 0 ? &segments[count - 1] : NULL;
    if (last && last->progress == segment->progress && last->progress != TRB_SOME_READ &&
        trb_epk_compare(&last->span.max, &segment->span.min) == 0)
        last->span.max = segment->span.max;
    else trb_buffer_add(&position->segments, (trb_text){(const char *)segment, sizeof *segment});
}

void trb_position_free(trb_position *position) {
    trb_buffer_free(&position->segments);
    trb_buffer_free(&position->storage);
    *position = (trb_position){0};
}

static void put_segment(trb_buffer *out, const trb_segment *segment) {
    trb_put_text(out, trb_text_of(segment->span.min.hex));
    trb_put_text(out, trb_text_of(segment->span.max.hex));
    trb_put_number(out, segment->progress);
    if (segment->progress != TRB_SOME_READ) return;
    trb_put_text(out, segment->token);
    trb_put_number(out, segment->ties.lowest);
    trb_put_number(out, segment->ties.highest);
    trb_put_number(out, segment->ties.last);
    trb_put_number(out, segment->ties.rows_of_last);
}

trb_status trb_continuation_write(const trb_position *position, const trb_digest *query,
                                  trb_buffer *out, trb_error *error) {
    size_t count;
    const trb_segment *segments = trb_position_segments(position, &count);
    trb_buffer bytes = {.failed = position->segments.failed};
    trb_put_number(&bytes, VERSION);
    trb_put_number(&bytes, position->is_direct);
    trb_put_number(&bytes, (uint64_t)position->rows);
    trb_put_text(&bytes, position->container_rid);
    trb_put_text(&bytes, position->sort_values);
    for (size_t i = 0; i < count; i++) put_segment(&bytes, &segments[i]);

    trb_status status = trb_buffer_status(&bytes, error);
    if (count > TRB_MAX_SEGMENTS || trb_sealed_size(bytes.size) > TRB_MAX_CONTINUATION_BYTES)
        status = TRB_FAIL(error, TRB_TOO_LARGE,
                          "the continuation would be over %d KiB, or name over %d ranges: the "
                          "values that the query sorts by may be too long",
                          TRB_MAX_CONTINUATION_BYTES / 1024, TRB_MAX_SEGMENTS);
    if (status == TRB_OK) status = trb_seal(trb_buffer_text(&bytes), query, out, error);
    trb_buffer_free(&bytes);
    return status;
}

static bool take_segment(trb_text *rest, trb_segment *segment) {
    *segment = (trb_segment){0};
    if (!trb_epk_read(trb_take_text(rest), &segment->span.min) ||
        !trb_epk_read(trb_take_text(rest), &segment->span.max))
        return false;
    segment->progress = (trb_progress)trb_take_number(rest, TRB_ALL_READ);
    if (segment->progress == TRB_SOME_READ) {
        segment->token = trb_take_text(rest);
        segment->ties.lowest = trb_take_number(rest, UINT64_MAX);
        segment->ties.highest = trb_take_number(rest, UINT64_MAX);
        segment->ties.last = trb_take_number(rest, UINT64_MAX);
        segment->ties.rows_of_last = trb_take_number(rest, UINT64_MAX);
    }
    return rest->data && !trb_text_has_control(segment->token) &&
           trb_epk_compare(&segment->span.min, &segment->span.max) < 0;
}

static bool take_position(trb_text rest, trb_position *position) {
    if (trb_take_number(&rest, VERSION) != VERSION) return false;
    position->is_direct = trb_take_number(&rest, 1);
    position->rows = (int64_t)trb_take_number(&rest, INT64_MAX / 2);
    position->container_rid = trb_take_text(&rest);
    position->sort_values = trb_take_text(&rest);
    trb_epk reached = {""};
    for (size_t count = 0; count == 0 || rest.size > 0; count++) {
        trb_segment segment;
        if (count == TRB_MAX_SEGMENTS || !take_segment(&rest, &segment) ||
            trb_epk_compare(&segment.span.min, &reached) < 0)
            return false;
        reached = segment.span.max;
        trb_position_add(position, &segment);
    }
    return true;
}

trb_status trb_continuation_read(trb_text text, const trb_digest *query, trb_position *position,
                                 trb_error *error) {
    if (text.size > TRB_MAX_CONTINUATION_BYTES) return TRB_WRONG_CONTINUATION(error);
    TRB_TRY(trb_unseal(text, query, &position->storage, error));
    if (!take_position(trb_buffer_text(&position->storage), position))
        return TRB_WRONG_CONTINUATION(error);
    return trb_buffer_status(&position->segments, error);
}
