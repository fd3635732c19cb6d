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

#ifdef __SSE2__
/* A bit for each byte that is not plain. */
static inline int trb_json_marks(__m128i bytes) {
    __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                 _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
    return _mm_movemask_epi8(_mm_or_si128(marks, _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '))));
}
#endif

/* How many plain bytes `text` starts with. */
static inline size_t trb_json_plain_size(trb_text text) {
    size_t size = 0;
#ifdef __SSE2__
    for (; text.size - size >= sizeof(__m128i); size += sizeof(__m128i)) {
        int found = trb_json_marks(_mm_loadu_si128((const void *)(text.data + size)));
        if (found) return size + (size_t)__builtin_ctz((unsigned)found);
    }
#endif
    return size + trb_json_plain_size_portably(trb_text_after(text, size));
}

/* Most names are short, and a loop over their bytes would cost more than the rest of their work. */
enum { TRB_JSON_SHORT = 16 };

typedef struct {
    uint64_t head, tail;
} trb_json_words;

/* Every byte of a text of 1 to TRB_JSON_SHORT bytes, some of them more than once, and no other. */
static inline trb_json_words trb_json_words_of(trb_text text) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    trb_json_words words;
    uint32_t first, last;
    if (text.size >= sizeof words.head) {
        memcpy(&words.head, bytes, sizeof words.head);
        memcpy(&words.tail, bytes + text.size - sizeof words.tail, sizeof words.tail);
        return words;
    }
    if (text.size >= sizeof first) {
        memcpy(&first, bytes, sizeof first);
        memcpy(&last, bytes + text.size - sizeof last, sizeof last);
    } else {
        first = last =
            bytes[0] * 0x01010000U + bytes[text.size / 2] * 0x100U + bytes[text.size - 1];
    }
    words.head = words.tail = (uint64_t)first << 32 | last;
    return words;
}

static inline bool trb_json_is_all_plain(trb_text text) {
    if (text.size == 0 || text.size > TRB_JSON_SHORT) return trb_json_plain_size(text) == text.size;
    trb_json_words words = trb_json_words_of(text);
#ifdef __SSE2__
    return !trb_json_marks(_mm_set_epi64x((long long)words.head, (long long)words.tail));
#else
    return trb_json_plain_size((trb_text){(const char *)&words, sizeof words}) == sizeof words;
#endif
}

#endif
