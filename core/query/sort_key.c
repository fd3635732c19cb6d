#include "query/sort_key.h"

#include <stdlib.h>

#include "support/sortable.h"
#include "json/number.h"
#include "json/reader.h"

/* A value starts with its trb_json_kind, which are in the service's order, plus UNDEFINED. */
enum { END, UNDEFINED };

static void add_value(trb_buffer *out, trb_json_reader *reader);

static void add_number(trb_buffer *out, trb_text digits) {
    unsigned char bytes[TRB_SORTABLE_NUMBER_BYTES];
    trb_sortable_number(trb_json_nearest_double(digits), bytes);
    trb_buffer_add(out, (trb_text){(const char *)bytes, sizeof bytes});
}

static void add_string(trb_buffer *out, trb_text raw, trb_json_reader *reader) {
    size_t size = 0;
    char *room = trb_buffer_reserve(out, raw.size);
    if (!room) return;
    reader->problem = trb_json_unescape(raw, room, &size);
    trb_sortable_string((unsigned char *)room, size);
    out->size += size;
    trb_buffer_add_char(out, END);
}

static int by_bytes(const void *a, const void *b) {
    return trb_sort_key_compare(*(const trb_text *)a, *(const trb_text *)b);
}

static void add_members(trb_buffer *out, trb_json_reader *reader) {
    trb_buffer unsorted = {0}, list = {0};
    for (trb_text name; trb_json_next_member(reader, &name);) {
        size_t start = unsorted.size;
        trb_buffer_add_char(&unsorted, UNDEFINED + TRB_JSON_STRING);
        add_string(&unsorted, name, reader);
        add_value(&unsorted, reader);
        trb_text member = {NULL, unsorted.size - start};
        trb_buffer_add(&list, (trb_text){(const char *)&member, sizeof member});
    }
    out->failed |= unsorted.failed || list.failed;
    trb_text *members = (trb_text *)list.data;
    size_t count = out->failed ? 0 : list.size / sizeof *members;
    for (size_t i = 0, at = 0; i < count; at += members[i++].size)
        members[i].data = unsorted.data + at;
    if (count > 0) qsort(members, count, sizeof *members, by_bytes);
    for (size_t i = 0; i < count; i++) trb_buffer_add(out, members[i]);
    trb_buffer_free(&unsorted);
    trb_buffer_free(&list);
}

static void add_value(trb_buffer *out, trb_json_reader *reader) {
    trb_json_token token = trb_json_read(reader);
    trb_buffer_add_char(out, (char)(UNDEFINED + token.kind));
    switch (token.kind) {
    case TRB_JSON_NUMBER: add_number(out, token.raw); return;
    case TRB_JSON_STRING: add_string(out, token.raw, reader); return;
    case TRB_JSON_ARRAY:
        while (trb_json_next_element(reader)) add_value(out, reader);
        break;
    case TRB_JSON_OBJECT: add_members(out, reader); break;
    default: return;
    }
    trb_buffer_add_char(out, END);
}

trb_status trb_sort_key_add(trb_buffer *out, trb_text value, trb_error *error) {
    if (!value.data) {
        trb_buffer_add_char(out, UNDEFINED);
        return trb_buffer_status(out, error);
    }
    trb_json_reader reader = trb_json_open(value);
    add_value(out, &reader);
    TRB_TRY(trb_buffer_status(out, error));
    if (trb_json_close(&reader)) return TRB_OK;
    return TRB_FAIL(error, TRB_CORRUPT, "the reply does not decode: %s", reader.problem);
}

trb_status trb_sort_key_add_scalar(trb_buffer *out, trb_text value, bool descending,
                                   trb_error *error) {
    if (value.size > 0 && (value.data[0] == '[' || value.data[0] == '{')) {
        trb_error_set(error, TRB_BAD_REQUEST,
                      "arrays and objects cannot be put in order across partitions: leave them out "
                      "with IS_PRIMITIVE, or pass a whole partition_key");
        error->reason = "cross_partition";
        return TRB_BAD_REQUEST;
    }
    size_t start = out->size;
    TRB_TRY(trb_sort_key_add(out, value, error));
    for (size_t i = start; descending && i < out->size; i++) out->data[i] = (char)~out->data[i];
    return TRB_OK;
}
