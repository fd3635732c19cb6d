/* A strict pull reader for stored JSON. It allocates nothing, and hands out strings and numbers as
 * slices of the input, so that no digit or byte is lost and no payload is copied. */
#ifndef TRB_JSON_READER_H
#define TRB_JSON_READER_H

#include "support/text.h"

enum { TRB_JSON_MAX_DEPTH = 128 };

typedef enum {
    TRB_JSON_INVALID,
    TRB_JSON_NULL,
    TRB_JSON_FALSE,
    TRB_JSON_TRUE,
    TRB_JSON_NUMBER,
    TRB_JSON_STRING,
    TRB_JSON_ARRAY,
    TRB_JSON_OBJECT
} trb_json_kind;

typedef struct {
    trb_json_kind kind;
    trb_text raw; /* a number's digits, or what stands between a string's quotes, unchecked */
} trb_json_token;

/* After the first problem every call fails, so a caller checks `problem` once. */
typedef struct {
    const char *at;
    const char *end;
    const char *problem;
    int depth;
    bool just_opened;
    bool was_plain; /* the last string or name needs no trb_json_unescape */
    /* The last number, without its sign, is digits / 10^decimals. If it has an exponent, or more
     * than 18 digits, decimals is -1. */
    int decimals;
    uint64_t digits;
} trb_json_reader;

trb_json_reader trb_json_open(trb_text json);

/* Reads a scalar, or the bracket that opens an array or object. */
trb_json_token trb_json_read(trb_json_reader *reader);

/* True when another value follows; false once the closing bracket is read, or on a problem. */
bool trb_json_next_element(trb_json_reader *reader);
bool trb_json_next_member(trb_json_reader *reader, trb_text *raw_name);

/* Passes over what is inside `token`, if it opened an array or object. */
void trb_json_skip(trb_json_reader *reader, trb_json_token token);

/* True when there was no problem and only white space is left. */
bool trb_json_close(trb_json_reader *reader);

/* Checks a raw string and resolves its escapes. `out` has room for `raw.size` bytes, and may be
 * `raw.data` itself. Returns NULL, or what is wrong. */
const char *trb_json_unescape(trb_text raw, char *out, size_t *size);

#endif
