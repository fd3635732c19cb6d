#include "json/payload.h"

#include "support/avx2.h"
#include "support/base64.h"
#include "json/reader.h"

/* Small enough to stay in the first-level cache between its two passes. */
enum { CHUNK_BYTES = 8 * 1024 };

/* Decodes some escaped text from `*at`, and returns how many digits that was. Those that it has
 * unescaped and not decoded are put back. */
static size_t decode_chunk(char **at, const char *end, char *out) {
    char chunk[CHUNK_BYTES];
    size_t size;
    size_t taken =
        trb_avx2_unescape_slashes(trb_text_between(*at, end), chunk, sizeof chunk, &size);
    size_t digits = trb_avx2_base64_decode((trb_text){chunk, size}, out);
    *at += taken - (size - digits);
    memcpy(*at, chunk + digits, size - digits);
    return digits;
}

bool trb_json_decode_payload(char *raw, size_t *size) {
    const char *end = raw + *size;
    size_t digits = trb_avx2_base64_decode((trb_text){raw, *size}, raw);
    char *at = raw + digits;
    char *out = raw;
    do {
        out += digits / 4 * 3;
    } while ((digits = decode_chunk(&at, end, out)) > 0);

    trb_text rest = trb_text_between(at, end);
    if (trb_text_has(rest, '\\') && trb_json_unescape(rest, at, &rest.size)) return false;
    if (!trb_base64_decode(rest, out, size)) return false;
    *size += (size_t)(out - raw);
    return true;
}
