#include "cosmos/partition_key.h"

#include <inttypes.h>
#include <stdio.h>

#include "support/murmur3.h"
#include "support/utf8.h"
#include "json/lookup.h"
#include "json/number.h"
#include "json/writer.h"

enum { DIGITS_OF_A_PART = 32 };

/* Only a comma before a slash separates, since a name may have one too. */
static trb_text take_path(trb_text *rest) {
    const char *comma = trb_text_find_folded(*rest, TRB_TEXT(",/"));
    trb_text path = comma ? trb_text_between(rest->data, comma) : *rest;
    *rest = comma ? trb_text_after(*rest, path.size + 1) : TRB_NO_TEXT;
    return path;
}

trb_status trb_key_paths_check(trb_text paths, trb_error *error) {
    size_t count = 0;
    do {
        trb_text path = take_path(&paths);
        if (path.size < 2 || path.data[0] != '/' || !trb_utf8_is_valid(path))
            return TRB_FAIL(error, TRB_ARGUMENT,
                            "the partition key path '%.*s' is not of the form /name",
                            TRB_SHOW(path));
        if (++count > TRB_MAX_KEY_PARTS)
            return TRB_FAIL(error, TRB_ARGUMENT, "a partition key has at most %d paths",
                            TRB_MAX_KEY_PARTS);
    } while (paths.data);
    return TRB_OK;
}

void trb_key_paths_add_definition(trb_buffer *out, trb_text paths) {
    size_t count = 0;
    while (paths.data) {
        trb_buffer_add_string(out, count++ > 0 ? "," : "{\"paths\":[");
        trb_json_add_string(out, take_path(&paths));
    }
    trb_buffer_add_string(out, count > 1 ? "],\"kind\":\"MultiHash\"" : "],\"kind\":\"Hash\"");
    /* Version 1 would hash only the first 100 bytes of a key. */
    trb_buffer_add_string(out, ",\"version\":2}");
}

/* The bytes that the service hashes: one for the type, and then the value. */
static void add_hashed_form(trb_buffer *out, trb_text part) {
    static const char types[] = {
        [TRB_JSON_OBJECT] = 0, [TRB_JSON_NULL] = 1,   [TRB_JSON_FALSE] = 2,
        [TRB_JSON_TRUE] = 3,   [TRB_JSON_NUMBER] = 5, [TRB_JSON_STRING] = 8};
    trb_json_reader reader = trb_json_open(part);
    trb_json_token token = trb_json_read(&reader);
    trb_buffer_add_char(out, types[token.kind]);
    if (token.kind == TRB_JSON_STRING) {
        trb_json_text(part, out);
        trb_buffer_add(out, TRB_TEXT("\xFF"));
    } else if (token.kind == TRB_JSON_NUMBER) {
        double number = trb_json_nearest_double(token.raw);
        uint64_t bits;
        memcpy(&bits, &number, sizeof bits);
        for (int shift = 0; shift < 64; shift += 8) trb_buffer_add_char(out, (char)(bits >> shift));
    }
}

trb_status trb_key_prefix_span(trb_text prefix, trb_span *span, trb_error *error) {
    trb_buffer bytes = {0};
    size_t size = 0;
    trb_text part;
    *span = (trb_span){0};
    for (trb_json_reader list = trb_json_elements(prefix);
         size < TRB_MAX_KEY_PARTS * DIGITS_OF_A_PART && trb_json_take(&list, &part);
         size += DIGITS_OF_A_PART) {
        bytes.size = 0;
        add_hashed_form(&bytes, part);
        trb_murmur3 hash = trb_murmur3_of(trb_buffer_text(&bytes));
        (void)snprintf(span->min.hex + size, DIGITS_OF_A_PART + 1, "%016" PRIX64 "%016" PRIX64,
                       hash.high & (UINT64_MAX >> 2), hash.low);
    }
    span->max = span->min;
    memcpy(span->max.hex + size, "FF", sizeof "FF");
    trb_status status = trb_buffer_status(&bytes, error);
    trb_buffer_free(&bytes);
    return status;
}
