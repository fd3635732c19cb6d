/* Finds where a string stops being *plain*: ASCII that JSON writes as it is. */
#ifndef TRB_JSON_SCAN_H
#define TRB_JSON_SCAN_H

#include "support/text.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

static inline bool trb_json_is_plain(char c) {
    return (signed char)c >= ' ' && c != '"' && c != '\\';
}

/* Eight bytes at a time. A subtraction borrows into a byte's top bit just when there is a control
 * character, a quote or a backslash. */
static inline size_t trb_json_plain_size_portably(trb_text text) {
    const uint64_t each = UINT64_MAX / 0xFF;
    size_t size = 0;
    for (uint64_t bytes; text.size - size >= sizeof bytes; size += sizeof bytes) {
        memcpy(&bytes, text.data + size, sizeof bytes);
        uint64_t borrows =
            (bytes - each * ' ') | ((bytes ^ each * '"') - each) | ((bytes ^ each * '\\') - each);
        if ((bytes | borrows) & each * 0x80) break;
    }
    while (size < text.size && trb_json_is_plain(text.data[size])) size++;
    return size;
}

/* How many plain bytes `text` starts with. */
static inline size_t trb_json_plain_size(trb_text text) {
    size_t size = 0;
#ifdef __SSE2__
    for (; text.size - size >= sizeof(__m128i); size += sizeof(__m128i)) {
        __m128i bytes = _mm_loadu_si128((const void *)(text.data + size));
        __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                     _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
        int found =
            _mm_movemask_epi8(_mm_or_si128(marks, _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '))));
        if (found) return size + (size_t)__builtin_ctz((unsigned)found);
    }
#endif
    return size + trb_json_plain_size_portably(trb_text_after(text, size));
}

#endif
