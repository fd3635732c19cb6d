#include "query/page.h"

#include "support/base64.h"
#include "json/reader.h"

/* Eight bytes name the container, and eight the item. */
enum { RID_BYTES = 16, RID_DIGITS = 24 };

static trb_text take_value(trb_json_reader *reader) {
    const char *start = reader->at;
    trb_json_skip(reader, trb_json_read(reader));
    return trb_text_trim(trb_text_between(start, reader->at));
}

static trb_row take_wrapped_row(trb_json_reader *reader) {
    trb_row row = {0};
    if (trb_json_read(reader).kind != TRB_JSON_OBJECT) reader->problem = "a row is not an object";
    for (trb_text name; trb_json_next_member(reader, &name);) {
        trb_text value = take_value(reader);
        if (trb_text_equal(name, TRB_TEXT("payload"))) row.value = value;
        else if (trb_text_equal(name, TRB_TEXT("orderByItems"))) row.sort_values = value;
        else if (trb_text_equal(name, TRB_TEXT("_rid"))) row.rid = value;
    }
    return row;
}

static bool take_rows(trb_page *page, trb_json_reader *reader, bool is_sorted) {
    if (trb_json_read(reader).kind != TRB_JSON_ARRAY) return false;
    while (trb_json_next_element(reader)) {
        trb_row row = is_sorted ? take_wrapped_row(reader) : (trb_row){.value = take_value(reader)};
        trb_buffer_add(&page->rows, (trb_text){(const char *)&row, sizeof row});
    }
    return true;
}

trb_status trb_page_read(trb_page *page, trb_text reply, bool is_sorted, trb_error *error) {
    trb_buffer_clear(&page->json);
    trb_buffer_clear(&page->rows);
    *page = (trb_page){.json = page->json, .rows = page->rows};
    trb_buffer_add(&page->json, reply);
    TRB_TRY(trb_buffer_status(&page->json, error));

    trb_json_reader reader = trb_json_open(trb_buffer_text(&page->json));
    bool is_page = trb_json_read(&reader).kind == TRB_JSON_OBJECT, has_rows = false;
    for (trb_text name; is_page && trb_json_next_member(&reader, &name);) {
        if (trb_text_equal(name, TRB_TEXT("Documents")))
            is_page = has_rows = take_rows(page, &reader, is_sorted);
        else if (trb_text_equal(name, TRB_TEXT("_rid"))) page->container_rid = take_value(&reader);
        else take_value(&reader);
    }
    if (is_page && !trb_json_close(&reader))
        return TRB_FAIL(error, TRB_CORRUPT, "the reply does not decode: %s", reader.problem);
    if (!has_rows)
        return TRB_FAIL(error, TRB_UNAVAILABLE, "the reply is not a page of query results");
    TRB_TRY(trb_buffer_status(&page->rows, error));
    page->count = page->rows.size / sizeof(trb_row);
    return TRB_OK;
}

/* A resource id is base64, with '-' for '/'. */
bool trb_row_number(const trb_row *row, uint64_t *number) {
    char text[RID_DIGITS];
    size_t size;
    if (row->rid.size != RID_DIGITS + 2) return false;
    memcpy(text, row->rid.data + 1, sizeof text);
    for (size_t i = 0; i < sizeof text; i++)
        if (text[i] == '-') text[i] = '/';
    if (!trb_base64_decode((trb_text){text, sizeof text}, text, &size) || size != RID_BYTES)
        return false;
    *number = 0;
    for (size_t i = RID_BYTES; i > RID_BYTES / 2; i--)
        *number = *number << 8 | (unsigned char)text[i - 1];
    return true;
}

void trb_page_free(trb_page *page) {
    trb_buffer_free(&page->json);
    trb_buffer_free(&page->rows);
    *page = (trb_page){0};
}
