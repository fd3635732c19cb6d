#include "json/reader.h"

#include "support/utf8.h"
#include "json/scan.h"

/* Past this, memchr finds the end of a payload faster. */
enum { LONGEST_PLAIN_SCAN = 256 };

/* So many fit in 63 bits. */
enum { MOST_SUMMED_DIGITS = 18 };

trb_json_reader trb_json_open(trb_text json) {
    return (trb_json_reader){.at = json.data, .end = json.data + json.size};
}

static trb_json_token invalid(trb_json_reader *reader, const char *problem) {
    if (!reader->problem)
        reader->problem = reader->at == reader->end ? "the text ends early" : problem;
    return (trb_json_token){TRB_JSON_INVALID, TRB_NO_TEXT};
}

static inline void skip_space(trb_json_reader *reader) {
    while (reader->at < reader->end && *reader->at <= ' ' && trb_is_space(*reader->at))
        reader->at++;
}

static bool take(trb_json_reader *reader, char c) {
    if (reader->at == reader->end || *reader->at != c) return false;
    reader->at++;
    return true;
}

static bool take_word(trb_json_reader *reader, trb_text word) {
    if ((size_t)(reader->end - reader->at) < word.size ||
        memcmp(reader->at, word.data, word.size) != 0)
        return false;
    reader->at += word.size;
    return true;
}

/* Appends them to `digits`, which may wrap, and returns how many there were. */
static inline size_t take_digits(trb_json_reader *reader, uint64_t *digits) {
    const char *start = reader->at, *at = start;
    for (; at < reader->end && trb_is_digit(*at); at++)
        *digits = *digits * 10 + (uint64_t)(*at - '0');
    reader->at = at;
    return (size_t)(at - start);
}

static trb_json_token read_number(trb_json_reader *reader) {
    const char *start = reader->at;
    uint64_t digits = 0;
    size_t wholes = 0, decimals = 0;
    take(reader, '-');
    if (!take(reader, '0')) {
        wholes = take_digits(reader, &digits);
        if (wholes == 0) return invalid(reader, "a value is expected");
    }
    if (take(reader, '.')) {
        decimals = take_digits(reader, &digits);
        if (decimals == 0) return invalid(reader, "a fraction has no digits");
    }
    reader->digits = digits;
    reader->decimals = wholes + decimals <= MOST_SUMMED_DIGITS ? (int)decimals : -1;
    if (take(reader, 'e') || take(reader, 'E')) {
        reader->decimals = -1;
        if (!take(reader, '+')) take(reader, '-');
        if (!take_digits(reader, &digits)) return invalid(reader, "an exponent has no digits");
    }
    return (trb_json_token){TRB_JSON_NUMBER, trb_text_between(start, reader->at)};
}

/* A quote ends the string unless an odd number of backslashes stands before it. */
static trb_text read_rest_of_string(trb_json_reader *reader, const char *start) {
    for (;;) {
        const char *quote = memchr(reader->at, '"', (size_t)(reader->end - reader->at));
        if (!quote) {
            reader->at = reader->end;
            return invalid(reader, "a string is not closed").raw;
        }
        const char *run = quote;
        while (run > start && run[-1] == '\\') run--;
        reader->at = quote + 1;
        if ((quote - run) % 2 == 0) return trb_text_between(start, quote);
    }
}

/* It gives no text after a problem. */
static inline trb_text read_string(trb_json_reader *reader) {
    const char *start = reader->at;
    size_t left = (size_t)(reader->end - start);
    size_t size = trb_json_plain_size(
        (trb_text){start, left < LONGEST_PLAIN_SCAN ? left : LONGEST_PLAIN_SCAN});
    reader->at += size;
    reader->was_plain = take(reader, '"');
    return reader->was_plain ? (trb_text){start, size} : read_rest_of_string(reader, start);
}

static trb_json_token enter(trb_json_reader *reader, trb_json_kind kind) {
    reader->at++;
    if (++reader->depth > TRB_JSON_MAX_DEPTH)
        return invalid(reader, "it is nested deeper than 128 levels");
    reader->just_opened = true;
    return (trb_json_token){kind, TRB_NO_TEXT};
}

static inline trb_json_token read_word(trb_json_reader *reader, trb_text word, trb_json_kind kind) {
    return take_word(reader, word) ? (trb_json_token){kind, TRB_NO_TEXT} : read_number(reader);
}

static trb_json_token read_quoted(trb_json_reader *reader) {
    reader->at++;
    trb_text raw = read_string(reader);
    return (trb_json_token){raw.data ? TRB_JSON_STRING : TRB_JSON_INVALID, raw};
}

trb_json_token trb_json_read(trb_json_reader *reader) {
    if (reader->problem) return invalid(reader, reader->problem);
    skip_space(reader);
    switch (reader->at < reader->end ? *reader->at : '\0') {
    case '"': return read_quoted(reader);
    case '{': return enter(reader, TRB_JSON_OBJECT);
    case '[': return enter(reader, TRB_JSON_ARRAY);
    case 'n': return read_word(reader, TRB_TEXT("null"), TRB_JSON_NULL);
    case 't': return read_word(reader, TRB_TEXT("true"), TRB_JSON_TRUE);
    case 'f': return read_word(reader, TRB_TEXT("false"), TRB_JSON_FALSE);
    default: return read_number(reader);
    }
}

static inline bool expect(trb_json_reader *reader, char c, const char *problem) {
    skip_space(reader);
    if (!take(reader, c)) invalid(reader, problem);
    return !reader->problem;
}

static inline bool has_next(trb_json_reader *reader, char closer) {
    bool first = reader->just_opened;
    reader->just_opened = false;
    if (reader->problem) return false;
    skip_space(reader);
    if (take(reader, closer)) {
        reader->depth--;
        return false;
    }
    return first || expect(reader, ',', "a comma or a closing bracket is expected");
}

bool trb_json_next_element(trb_json_reader *reader) { return has_next(reader, ']'); }

/* Out of line, so that the usual case below needs no registers saved. */
__attribute__((noinline)) static bool next_any_member(trb_json_reader *reader, trb_text *raw_name) {
    if (!has_next(reader, '}') || !expect(reader, '"', "a name in double quotes is expected"))
        return false;
    *raw_name = read_string(reader);
    return expect(reader, ':', "a colon is expected");
}

/* Usually the name is short and plain, with no white space around it. */
bool trb_json_next_member(trb_json_reader *reader, trb_text *raw_name) {
    const char *at = reader->at;
    if (reader->problem || (size_t)(reader->end - at) < TRB_JSON_SHORT + sizeof ",\"\":" ||
        (!reader->just_opened && *at++ != ',') || *at++ != '"')
        return next_any_member(reader, raw_name);
    size_t size = trb_json_plain_size((trb_text){at, TRB_JSON_SHORT});
    if (memcmp(at + size, "\":", 2) != 0) return next_any_member(reader, raw_name);
    *raw_name = (trb_text){at, size};
    reader->at = at + size + 2;
    reader->just_opened = false;
    reader->was_plain = true;
    return true;
}

void trb_json_skip(trb_json_reader *reader, trb_json_token token) {
    trb_text name;
    while ((token.kind == TRB_JSON_ARRAY && trb_json_next_element(reader)) ||
           (token.kind == TRB_JSON_OBJECT && trb_json_next_member(reader, &name)))
        trb_json_skip(reader, trb_json_read(reader));
}

bool trb_json_close(trb_json_reader *reader) {
    if (reader->problem) return false;
    skip_space(reader);
    if (reader->at < reader->end) invalid(reader, "more text follows the value");
    return !reader->problem;
}

/* Takes \uXXXX off `raw`, and returns the code unit; or -1. */
static int32_t take_code_unit(trb_text *raw) {
    if (raw->size < 6 || raw->data[0] != '\\' || raw->data[1] != 'u') return -1;
    int32_t unit = 0;
    for (size_t i = 2; i < 6; i++) {
        int digit = trb_hex_value(raw->data[i]);
        if (digit < 0) return -1;
        unit = unit << 4 | digit;
    }
    *raw = trb_text_after(*raw, 6);
    return unit;
}

static const char *take_escape(trb_text *raw, int32_t *point) {
    static const char letters[] = "\\bfnrt";
    static const char meanings[] = "\\\b\f\n\r\t";
    const char *letter = raw->size > 1 ? memchr(letters, raw->data[1], sizeof letters - 1) : NULL;
    if (letter) {
        *point = (unsigned char)meanings[letter - letters];
        *raw = trb_text_after(*raw, 2);
        return NULL;
    }
    *point = take_code_unit(raw);
    if (*point < 0) return "a string has an unknown escape";
    if (*point < 0xD800 || *point > 0xDFFF) return NULL;
    int32_t low = take_code_unit(raw);
    if (*point > 0xDBFF || low < 0xDC00 || low > 0xDFFF)
        return "a string has half of a surrogate pair, which UTF-8 cannot hold";
    *point = 0x10000 + ((*point - 0xD800) << 10) + (low - 0xDC00);
    return NULL;
}

const char *trb_json_unescape(trb_text raw, char *out, size_t *size) {
    size_t written = 0;
    while (raw.size > 0) {
        size_t plain = trb_json_plain_size(raw);
        if (plain > 0) memmove(out + written, raw.data, plain);
        written += plain;
        raw = trb_text_after(raw, plain);
        if (raw.size == 0) break;
        unsigned char first = (unsigned char)raw.data[0];
        /* Cosmos writes about ten of these into each item. */
        if (first == '\\' && raw.size > 1 && (raw.data[1] == '/' || raw.data[1] == '"')) {
            out[written++] = raw.data[1];
            raw = trb_text_after(raw, 2);
            continue;
        }
        if (first < 0x20) return "a string has a raw control character";
        int32_t point;
        if (first == '\\') {
            const char *problem = take_escape(&raw, &point);
            if (problem) return problem;
        } else {
            point = trb_utf8_next(&raw);
            if (point == TRB_UTF8_INVALID) return "a string is not valid UTF-8";
        }
        written += trb_utf8_encode(point, out + written);
    }
    *size = written;
    return NULL;
}
