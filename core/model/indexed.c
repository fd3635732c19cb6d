#include "model/indexed.h"

#include <math.h>

#include "model/frame.h"
#include "json/lookup.h"
#include "json/number.h"

enum { LONGEST_ESCAPE = sizeof "\\u0000" - 1 };

/* Spares a type without indexes the parsing of its header. It looks for the word's rarest letter.
 */
static bool mentions_indexed(trb_text header) {
    const trb_text word = TRB_TEXT("indexed");
    const size_t x_at = sizeof "inde" - 1;
    for (size_t start = 0; start + word.size <= header.size; start++) {
        const char *x =
            memchr(header.data + start + x_at, 'x', header.size - word.size - start + 1);
        if (!x) return false;
        start = (size_t)(x - header.data) - x_at;
        if (trb_text_equal((trb_text){header.data + start, word.size}, word)) return true;
    }
    return false;
}

/* An earlier release keeps `indexed` as it keeps any unknown field, even when it changes the state.
 * But it counts its write, and leaves `indexed_in` behind. */
static trb_text current_values(trb_text header) {
    trb_text values = mentions_indexed(header) ? trb_json_member(header, "indexed") : TRB_NO_TEXT;
    if (!values.data) return values;
    int64_t written_in = trb_json_natural(trb_json_member(header, "indexed_in"), -1);
    return written_in == trb_json_natural(trb_json_member(header, "writes"), 0) ? values
                                                                                : TRB_NO_TEXT;
}

static bool is_new_name(const trb_indexed *indexed, trb_text name) {
    for (size_t i = 0; i < name.size; i++)
        if (!trb_is_alnum(name.data[i]) && name.data[i] != '_') return false;
    for (size_t i = 0; i < indexed->count; i++)
        if (trb_text_equal(indexed->names[i], name)) return false;
    return name.size >= 1 && name.size <= TRB_MAX_INDEX_NAME_BYTES;
}

static bool read_string(trb_text raw, trb_index_value *value) {
    char text[TRB_MAX_INDEX_TEXT_BYTES * LONGEST_ESCAPE];
    if (raw.size > sizeof text || trb_json_unescape(raw, text, &value->size) ||
        value->size > sizeof value->text)
        return false;
    memcpy(value->text, text, value->size);
    return true;
}

static bool read_value(trb_json_token token, trb_index_value *value) {
    switch (token.kind) {
    case TRB_JSON_FALSE:
    case TRB_JSON_TRUE:
        value->kind = TRB_INDEX_BOOLEAN;
        value->number = token.kind == TRB_JSON_TRUE;
        return true;
    case TRB_JSON_NUMBER:
        value->kind = TRB_INDEX_NUMBER;
        value->number = trb_json_nearest_double(token.raw);
        return isfinite(value->number);
    case TRB_JSON_STRING: value->kind = TRB_INDEX_STRING; return read_string(token.raw, value);
    default: return false;
    }
}

static bool read_values(trb_indexed *indexed) {
    trb_json_reader reader = trb_json_open(indexed->json);
    if (trb_json_read(&reader).kind != TRB_JSON_OBJECT) return false;
    indexed->count = 0;
    for (trb_text name; trb_json_next_member(&reader, &name);) {
        if (indexed->count == TRB_MAX_INDEXES || !is_new_name(indexed, name) ||
            !read_value(trb_json_read(&reader), &indexed->values[indexed->count]))
            return false;
        indexed->names[indexed->count++] = name;
    }
    return trb_json_close(&reader) && indexed->count > 0;
}

bool trb_indexed_read(int64_t version, const trb_envelope *envelope, trb_indexed *indexed) {
    trb_frame frame;
    trb_error unheard;
    if (version != 0 || !trb_text_equal(envelope->content_type, TRB_TEXT(TRB_FRAME_TYPE)) ||
        trb_frame_read(envelope->data, &frame, &unheard) != TRB_OK ||
        frame.encodings[TRB_FRAME_STATE] == TRB_PART_ABSENT)
        return false;
    indexed->json = current_values(frame.parts[TRB_FRAME_HEADER]);
    return indexed->json.data && read_values(indexed);
}
