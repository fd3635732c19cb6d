#include "cosmos/headers.h"

#include "http/message.h"

enum { ROOM_FOR_OUR_HEADERS = 24 };

_Static_assert(TRB_MAX_EXTRA_HEADERS + ROOM_FOR_OUR_HEADERS <= TRB_MAX_REQUEST_HEADERS,
               "libcurl's list would end before Authorization");

/* Words, of which one that ends in '*' stands for every name that starts so. */
static const char OF_EVERY_REQUEST[] =
    "authorization date x-ms-date host connection keep-alive te trailer transfer-encoding upgrade "
    "expect range proxy-* content-length content-encoding content-range accept accept-encoding "
    "user-agent x-http-method* x-method-override x-original-url x-rewrite-url x-ms-version "
    "x-ms-cosmos-sdk-supportedcapabilities";
static const char OF_AN_OPERATION[] =
    "content-type if-* prefer a-im x-ms-continuation x-ms-session-token x-ms-max-item-count "
    "x-ms-offer-throughput x-ms-documentdb-partitionkey* x-ms-documentdb-is* "
    "x-ms-documentdb-query x-ms-documentdb-query-enablecrosspartition "
    "x-ms-documentdb-responsecontinuationtokenlimitinkb x-ms-cosmos-is-* x-ms-cosmos-batch-* "
    "x-ms-cosmos-allow-tentative-writes x-ms-start-epk x-ms-end-epk x-ms-read-key-type";

static bool is_among(trb_text name, const char *words) {
    for (trb_text rest = trb_text_of(words); rest.size > 0;) {
        trb_text word = trb_text_cut(&rest, ' ');
        if (word.data[word.size - 1] == '*'
                ? trb_text_starts_folded(name, (trb_text){word.data, word.size - 1})
                : trb_text_equal_folded(name, word))
            return true;
    }
    return false;
}

/* HTTP allows more, but some proxies read '_' as '-', and libcurl gives ';' a meaning. */
static bool is_name(trb_text name) {
    for (size_t i = 0; i < name.size; i++)
        if (!trb_is_alnum(name.data[i]) && name.data[i] != '-') return false;
    return name.size > 0;
}

/* libcurl would drop a blank one, and a cosocket would send it. */
static bool is_value(trb_text value) {
    for (size_t i = 0; i < value.size; i++)
        if ((unsigned char)value.data[i] < ' ' || (unsigned char)value.data[i] > '~') return false;
    return trb_text_trim(value).size > 0;
}

static size_t count_lines(trb_text lines) {
    size_t count = 0;
    for (size_t i = 0; i < lines.size; i++) count += lines.data[i] == '\0';
    return count;
}

bool trb_extra_headers_have(trb_text lines, trb_text name) {
    while (lines.size > 0) {
        trb_text line = trb_text_cut(&lines, '\0');
        if (trb_text_equal_folded(trb_text_cut(&line, ':'), name)) return true;
    }
    return false;
}

static const char *find_problem(trb_text lines, trb_text name, trb_text value, bool is_raw) {
    if (is_among(name, OF_EVERY_REQUEST)) return "could break the request or its signature";
    if (!is_raw && is_among(name, OF_AN_OPERATION))
        return "would change what the call does: use the call's own options, or client:request";
    if (!is_value(value)) return "is blank, or is not printable ASCII";
    return trb_extra_headers_have(lines, name) ? "is given twice" : NULL;
}

trb_status trb_extra_headers_add(trb_buffer *lines, trb_text name, trb_text value, bool is_raw,
                                 trb_error *error) {
    trb_text earlier = trb_buffer_text(lines);
    if (!is_name(name))
        return TRB_FAIL(error, TRB_ARGUMENT, "a header's name is made of letters, digits and '-'");
    const char *problem = find_problem(earlier, name, value, is_raw);
    if (problem)
        return TRB_FAIL(error, TRB_ARGUMENT, "the header %.*s %s", TRB_SHOW(name), problem);
    if (count_lines(earlier) >= TRB_MAX_EXTRA_HEADERS ||
        earlier.size + name.size + value.size + sizeof ": " > TRB_MAX_EXTRA_HEADER_BYTES)
        return TRB_FAIL(error, TRB_ARGUMENT, "a call takes %d headers, of %d KiB together",
                        TRB_MAX_EXTRA_HEADERS, TRB_MAX_EXTRA_HEADER_BYTES / 1024);
    trb_buffer_add(lines, name);
    trb_headers_add(lines, "", value);
    return trb_buffer_status(lines, error);
}
