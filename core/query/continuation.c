/* The bytes are numbers of seven bits a byte, lowest first, and texts that follow their size. */
#include "query/continuation.h"

#include "support/base64.h"

enum { VERSION = 1, CHECKSUM_BYTES = 9 };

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

static void put_number(trb_buffer *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7) trb_buffer_add_char(out, (char)(number | 0x80));
    trb_buffer_add_char(out, (char)number);
}

static void put_text(trb_buffer *out, trb_text text) {
    put_number(out, text.size);
    trb_buffer_add(out, text);
}

static void put_segment(trb_buffer *out, const trb_segment *segment) {
    put_text(out, trb_text_of(segment->span.min.hex));
    put_text(out, trb_text_of(segment->span.max.hex));
    put_number(out, segment->progress);
    if (segment->progress != TRB_SOME_READ) return;
    put_text(out, segment->token);
    put_number(out, segment->ties.lowest);
    put_number(out, segment->ties.highest);
    put_number(out, segment->ties.last);
    put_number(out, segment->ties.rows_of_last);
}

static void replace_all(trb_buffer *buffer, size_t start, char from, char to) {
    for (size_t i = start; i < buffer->size; i++)
        if (buffer->data[i] == from) buffer->data[i] = to;
}

trb_status trb_continuation_seal(trb_text bytes, const trb_digest *query, trb_buffer *out,
                                 trb_error *error) {
    trb_buffer sealed = {0};
    trb_digest checksum;
    trb_buffer_add(&sealed, bytes);
    trb_buffer_add(&sealed, (trb_text){query->bytes, sizeof query->bytes});
    trb_status status = trb_buffer_status(&sealed, error);
    if (status == TRB_OK) status = trb_digest_of(trb_buffer_text(&sealed), &checksum, error);
    if (status == TRB_OK) {
        size_t start = out->size;
        memcpy(sealed.data + bytes.size, checksum.bytes, CHECKSUM_BYTES);
        trb_base64_encode(out, (trb_text){sealed.data, bytes.size + CHECKSUM_BYTES});
        while (out->size > start && out->data[out->size - 1] == '=') out->size--;
        replace_all(out, start, '+', '-');
        replace_all(out, start, '/', '_');
        status = trb_buffer_status(out, error);
    }
    trb_buffer_free(&sealed);
    return status;
}

trb_status trb_continuation_write(const trb_position *position, const trb_digest *query,
                                  trb_buffer *out, trb_error *error) {
    size_t count;
    const trb_segment *segments = trb_position_segments(position, &count);
    trb_buffer bytes = {.failed = position->segments.failed};
    put_number(&bytes, VERSION);
    put_number(&bytes, position->is_direct);
    put_number(&bytes, (uint64_t)position->rows);
    put_text(&bytes, position->container_rid);
    put_text(&bytes, position->sort_values);
    for (size_t i = 0; i < count; i++) put_segment(&bytes, &segments[i]);

    trb_status status = trb_buffer_status(&bytes, error);
    if (count > TRB_MAX_SEGMENTS ||
        trb_base64_size(bytes.size + CHECKSUM_BYTES) > TRB_MAX_CONTINUATION_BYTES)
        status = TRB_FAIL(error, TRB_TOO_LARGE,
                          "the continuation would be over %d KiB, or name over %d ranges: the "
                          "values that the query sorts by may be too long",
                          TRB_MAX_CONTINUATION_BYTES / 1024, TRB_MAX_SEGMENTS);
    if (status == TRB_OK)
        status = trb_continuation_seal(trb_buffer_text(&bytes), query, out, error);
    trb_buffer_free(&bytes);
    return status;
}

/* After a problem `rest` is no text, and every take gives nothing. */
static uint64_t take_number(trb_text *rest, uint64_t most) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && rest->size > 0; shift += 7) {
        unsigned char byte = (unsigned char)rest->data[0];
        *rest = trb_text_after(*rest, 1);
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (number > most) break;
        if (byte < 0x80) return number;
    }
    *rest = TRB_NO_TEXT;
    return 0;
}

static trb_text take_text(trb_text *rest) {
    uint64_t size = take_number(rest, UINT64_MAX);
    if (size > rest->size) *rest = TRB_NO_TEXT;
    if (!rest->data) return TRB_TEXT("");
    trb_text text = {rest->data, (size_t)size};
    *rest = trb_text_after(*rest, text.size);
    return text;
}

static bool take_segment(trb_text *rest, trb_segment *segment) {
    *segment = (trb_segment){0};
    if (!trb_epk_read(take_text(rest), &segment->span.min) ||
        !trb_epk_read(take_text(rest), &segment->span.max))
        return false;
    segment->progress = (trb_progress)take_number(rest, TRB_ALL_READ);
    if (segment->progress == TRB_SOME_READ) {
        segment->token = take_text(rest);
        segment->ties.lowest = take_number(rest, UINT64_MAX);
        segment->ties.highest = take_number(rest, UINT64_MAX);
        segment->ties.last = take_number(rest, UINT64_MAX);
        segment->ties.rows_of_last = take_number(rest, UINT64_MAX);
    }
    return rest->data && !trb_text_has_control(segment->token) &&
           trb_epk_compare(&segment->span.min, &segment->span.max) < 0;
}

static bool take_position(trb_text rest, trb_position *position) {
    if (take_number(&rest, VERSION) != VERSION) return false;
    position->is_direct = take_number(&rest, 1);
    position->rows = (int64_t)take_number(&rest, INT64_MAX / 2);
    position->container_rid = take_text(&rest);
    position->sort_values = take_text(&rest);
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

/* Leaves the bytes in `out`, without their checksum. */
static trb_status unseal(trb_text text, const trb_digest *query, trb_buffer *out,
                         trb_error *error) {
    if (text.size == 0 || text.size > TRB_MAX_CONTINUATION_BYTES)
        return TRB_WRONG_CONTINUATION(error);
    trb_buffer_add(out, text);
    trb_buffer_add(out, (trb_text){"===", (4 - text.size % 4) % 4});
    TRB_TRY(trb_buffer_status(out, error));
    replace_all(out, 0, '-', '+');
    replace_all(out, 0, '_', '/');
    if (!trb_base64_decode(trb_buffer_text(out), out->data, &out->size) ||
        out->size < CHECKSUM_BYTES)
        return TRB_WRONG_CONTINUATION(error);
    out->size -= CHECKSUM_BYTES;

    trb_buffer expected = {0};
    trb_status status = trb_continuation_seal(trb_buffer_text(out), query, &expected, error);
    if (status == TRB_OK && !trb_text_equal(text, trb_buffer_text(&expected)))
        status = TRB_WRONG_CONTINUATION(error);
    trb_buffer_free(&expected);
    return status;
}

trb_status trb_continuation_read(trb_text text, const trb_digest *query, trb_position *position,
                                 trb_error *error) {
    TRB_TRY(unseal(text, query, &position->storage, error));
    if (!take_position(trb_buffer_text(&position->storage), position))
        return TRB_WRONG_CONTINUATION(error);
    return trb_buffer_status(&position->segments, error);
}
