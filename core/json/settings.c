#include "json/settings.h"

#include "json/reader.h"

/* Each value repeats the names above it, so a small file could spell out to terabytes. */
enum { MAX_SPELT_BYTES = 32 * 1024 * 1024 };

typedef struct {
    trb_text rest;
    trb_buffer *work; /* the current name, each part after a ':', and then its value */
    trb_setting_sink *sink;
    void *context;
    size_t spelt;
    const char *problem;
} parser;

static bool fail(parser *p, const char *problem) {
    if (!p->problem) p->problem = p->rest.size == 0 ? "the text ends early" : problem;
    return false;
}

static void advance(parser *p, size_t count) { p->rest = trb_text_after(p->rest, count); }

static bool take(parser *p, trb_text word) {
    if (!trb_text_starts_folded(p->rest, word)) return false;
    advance(p, word.size);
    return true;
}

static bool is_line_break(char c) { return c == '\n' || c == '\r'; }

static bool skip_space(parser *p) {
    for (;;) {
        while (p->rest.size > 0 &&
               (trb_is_space(*p->rest.data) || *p->rest.data == '\f' || *p->rest.data == '\v'))
            advance(p, 1);
        if (take(p, TRB_TEXT("//"))) {
            while (p->rest.size > 0 && !is_line_break(*p->rest.data)) advance(p, 1);
        } else if (take(p, TRB_TEXT("/*"))) {
            const char *end = trb_text_find_folded(p->rest, TRB_TEXT("*/"));
            if (!end) return fail(p, "a comment is not closed");
            advance(p, (size_t)(end - p->rest.data) + 2);
        } else {
            return true;
        }
    }
}

static bool take_sign(parser *p, const char *sign) {
    return skip_space(p) && take(p, trb_text_of(sign));
}

static bool add_escape(parser *p) {
    char decoded[sizeof "\\uD83D\\uDE00"];
    bool is_pair = trb_text_starts_folded(p->rest, TRB_TEXT("\\ud")) && p->rest.size > 3 &&
                   trb_hex_value(p->rest.data[3]) >= 8;
    size_t taken = is_pair ? 12 : trb_text_starts_folded(p->rest, TRB_TEXT("\\u")) ? 6 : 2, size;
    if (taken > p->rest.size) return fail(p, "a string is not closed");
    const char *problem = trb_json_unescape((trb_text){p->rest.data, taken}, decoded, &size);
    if (problem)
        return fail(p, is_pair ? problem : "a string has an unknown escape: write \\ as \\\\");
    trb_buffer_add(p->work, (trb_text){decoded, size});
    advance(p, taken);
    return true;
}

static bool is_at_string(const parser *p) {
    return p->rest.size > 0 && (*p->rest.data == '"' || *p->rest.data == '\'');
}

/* Bytes that are not UTF-8 pass, and are refused only by whoever asks for that value. */
static bool add_string(parser *p) {
    trb_text start = p->rest, quote = {p->rest.data, 1};
    for (advance(p, 1); !take(p, quote);) {
        if (p->rest.size == 0) {
            p->rest = start;
            return fail(p, "a string is not closed");
        }
        if (take(p, TRB_TEXT("\\'"))) {
            trb_buffer_add_char(p->work, '\'');
        } else if (*p->rest.data != '\\') {
            trb_buffer_add_char(p->work, *p->rest.data);
            advance(p, 1);
        } else if (!add_escape(p)) {
            return false;
        }
    }
    return true;
}

/* A number keeps its digits, and a null is empty. */
static bool add_word(parser *p) {
    static const char *const words[][2] = {
        {"true", "true"}, {"false", "false"},       {"null", ""},
        {"NaN", "NaN"},   {"Infinity", "Infinity"}, {"-Infinity", "-Infinity"}};
    for (size_t i = 0; i < TRB_COUNT(words); i++) {
        if (!take(p, trb_text_of(words[i][0]))) continue;
        trb_buffer_add_string(p->work, words[i][1]);
        return true;
    }
    trb_text number = {p->rest.data, 0};
    while (number.size < p->rest.size && number.data[number.size] &&
           strchr("0123456789+-.eE", number.data[number.size]))
        number.size++;
    size_t first_digit = number.size > 0 && number.data[0] == '-';
    if (first_digit == number.size || !trb_is_digit(number.data[first_digit]))
        return fail(p, "a value is expected");
    trb_buffer_add(p->work, number);
    advance(p, number.size);
    return true;
}

static bool read_value(parser *p, int depth);

static bool read_children(parser *p, bool are_named, int depth) {
    const char *closer = are_named ? "}" : "]";
    size_t parent = p->work->size;
    if (depth == TRB_JSON_MAX_DEPTH) return fail(p, "it is nested deeper than 128 levels");
    for (int64_t position = 0; !take_sign(p, closer); position++) {
        p->work->size = parent;
        trb_buffer_add_char(p->work, ':');
        if (!are_named) trb_buffer_add_integer(p->work, position);
        else if (!is_at_string(p)) return fail(p, "a name in quotes is expected");
        else if (!add_string(p) || !take_sign(p, ":")) return fail(p, "a colon is expected");
        if (!read_value(p, depth + 1)) return false;
        if (!take_sign(p, ","))
            return take_sign(p, closer) || fail(p, "a comma or a closing bracket is expected");
    }
    return true;
}

static bool read_value(parser *p, int depth) {
    if (take_sign(p, "{")) return read_children(p, true, depth);
    if (take_sign(p, "[")) return read_children(p, false, depth);
    size_t name_end = p->work->size;
    if (p->problem || !(is_at_string(p) ? add_string(p) : add_word(p))) return false;
    p->spelt += p->work->size;
    if (p->spelt > MAX_SPELT_BYTES)
        return fail(p, "the full names and values add up to over 32 MiB");
    if (p->work->failed) return false;
    trb_text both = trb_buffer_text(p->work);
    p->sink(p->context, (trb_text){both.data + 1, name_end - 1}, trb_text_after(both, name_end));
    return true;
}

static size_t line_of(trb_text text, const char *at) {
    size_t line = 1;
    for (const char *c = text.data; c < at; c++)
        line += is_line_break(*c) && !(*c == '\n' && c > text.data && c[-1] == '\r');
    return line;
}

trb_status trb_settings_read(trb_text text, trb_buffer *work, trb_setting_sink *sink, void *context,
                             trb_error *error) {
    parser p = {text, work, sink, context, 0, NULL};
    if (!take_sign(&p, "{")) fail(&p, "the settings are not a JSON object");
    else if (read_children(&p, true, 0) && skip_space(&p) && p.rest.size > 0)
        fail(&p, "more text follows the value");
    TRB_TRY(trb_buffer_status(work, error));
    return p.problem
               ? TRB_FAIL(error, TRB_FORMAT, "line %zu: %s", line_of(text, p.rest.data), p.problem)
               : TRB_OK;
}
