/* The base64 kernels follow the method of Muła and Lemire, "Faster Base64 Encoding and Decoding
 * using AVX2 Instructions". */
#include "support/avx2.h"

#if defined(__x86_64__) && defined(__GNUC__)

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi")))
#define BOTH_LANES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)

AVX2 static __m256i load(const char *at) { return _mm256_loadu_si256((const void *)at); }

AVX2 static void store(char *at, __m256i block) { _mm256_storeu_si256((void *)at, block); }

/* Spreads the first twelve bytes of each lane over sixteen bytes, six bits in each. */
AVX2 static __m256i split_into_sextets(__m256i bytes) {
    __m256i groups =
        _mm256_shuffle_epi8(bytes, BOTH_LANES(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10));
    __m256i first_and_third = _mm256_mulhi_epu16(
        _mm256_and_si256(groups, _mm256_set1_epi32(0x0FC0FC00)), _mm256_set1_epi32(0x04000040));
    __m256i second_and_fourth = _mm256_mullo_epi16(
        _mm256_and_si256(groups, _mm256_set1_epi32(0x003F03F0)), _mm256_set1_epi32(0x01000010));
    return _mm256_or_si256(first_and_third, second_and_fourth);
}

/* Numbers the alphabet's ranges (0 for A-Z, 1 for a-z, then one each), and adds a range's offset.
 */
AVX2 static __m256i sextets_to_digits(__m256i sextets) {
    const __m256i offsets =
        BOTH_LANES('A', 'a' - 26, -4, -4, -4, -4, -4, -4, -4, -4, -4, -4, '+' - 62, '/' - 63, 0, 0);
    __m256i range = _mm256_sub_epi8(_mm256_subs_epu8(sextets, _mm256_set1_epi8(51)),
                                    _mm256_cmpgt_epi8(sextets, _mm256_set1_epi8(25)));
    return _mm256_add_epi8(sextets, _mm256_shuffle_epi8(offsets, range));
}

AVX2 static size_t encode(trb_text bytes, char *out) {
    size_t taken = 0;
    for (; bytes.size - taken >= 28; taken += 24, out += 32) {
        const char *in = bytes.data + taken;
        __m256i block = _mm256_loadu2_m128i((const void *)(in + 12), (const void *)in);
        store(out, sextets_to_digits(split_into_sextets(block)));
    }
    return taken;
}

/* Each high nibble is given a class bit, and each low nibble the classes in which it is no digit.
 */
AVX2 static bool all_digits(__m256i high, __m256i low) {
    const __m256i classes = BOTH_LANES(16, 16, 1, 2, 4, 8, 4, 8, 16, 16, 16, 16, 16, 16, 16, 16);
    const __m256i excluded =
        BOTH_LANES(21, 17, 17, 17, 17, 17, 17, 17, 17, 17, 19, 26, 27, 27, 27, 26);
    return _mm256_testz_si256(_mm256_shuffle_epi8(classes, high),
                              _mm256_shuffle_epi8(excluded, low));
}

/* The high nibble picks the offset. '/' shares its nibble with '+', and takes the slot before. */
AVX2 static __m256i digits_to_sextets(__m256i digits, __m256i high) {
    const __m256i offsets = BOTH_LANES(0, 63 - '/', 62 - '+', 52 - '0', -'A', -'A', 26 - 'a',
                                       26 - 'a', 0, 0, 0, 0, 0, 0, 0, 0);
    __m256i slot = _mm256_add_epi8(high, _mm256_cmpeq_epi8(digits, _mm256_set1_epi8('/')));
    return _mm256_add_epi8(digits, _mm256_shuffle_epi8(offsets, slot));
}

/* Packs 32 sextets into the first 24 bytes. */
AVX2 static __m256i join_sextets(__m256i sextets) {
    __m256i pairs = _mm256_maddubs_epi16(sextets, _mm256_set1_epi32(0x01400140));
    __m256i groups = _mm256_madd_epi16(pairs, _mm256_set1_epi32(0x00011000));
    __m256i lanes = _mm256_shuffle_epi8(
        groups, BOTH_LANES(2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, -1, -1, -1, -1));
    return _mm256_permutevar8x32_epi32(lanes, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
}

AVX2 static size_t decode(trb_text text, char *out) {
    const __m256i nibble = _mm256_set1_epi8(0x0F);
    size_t taken = 0;
    for (; text.size - taken >= 32; taken += 32, out += 24) {
        __m256i digits = load(text.data + taken);
        __m256i high = _mm256_and_si256(_mm256_srli_epi32(digits, 4), nibble);
        if (!all_digits(high, _mm256_and_si256(digits, nibble))) break;
        store(out, join_sextets(digits_to_sextets(digits, high)));
    }
    return taken;
}

AVX2 static uint32_t positions_of(char c, __m256i block) {
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(block, _mm256_set1_epi8(c)));
}

/* From each backslash on, takes the bytes from one further along. Most blocks have none, one or
 * two, at random, so it goes two at a time: an idle turn costs less than a branch that is a
 * toss-up. */
AVX2 static __m256i close_gaps(const char *in, uint64_t backslashes) {
    const __m256i ends =
        _mm256_setr_epi8(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                         22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32);
    __m256i block = load(in);
    size_t dropped = 0;
    do {
        for (int turn = 0; turn < 2; turn++) {
            __m256i gap = _mm256_set1_epi8((char)(_tzcnt_u64(backslashes) - dropped++));
            block = _mm256_blendv_epi8(block, load(in + dropped), _mm256_cmpgt_epi8(ends, gap));
            backslashes = _blsr_u64(backslashes);
        }
    } while (backslashes != 0);
    return block;
}

AVX2 static size_t unescape_slashes(trb_text text, char *out, size_t room, size_t *size) {
    size_t taken = 0, written = 0;
    for (; text.size - taken >= 48 && room - written >= 32; taken += 32) {
        const char *in = text.data + taken;
        uint32_t backslashes = positions_of('\\', load(in));
        if (backslashes & ~positions_of('/', load(in + 1))) break;
        store(out + written, close_gaps(in, backslashes));
        written += 32 - (size_t)__builtin_popcount(backslashes);
    }
    *size = written;
    return taken;
}

#define IF_SUPPORTED(call)                                                                         \
    (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") ? (call) : 0)
#else
#define IF_SUPPORTED(call) ((void)text, (void)out, 0)
#endif

size_t trb_avx2_base64_encode(trb_text text, char *out) { return IF_SUPPORTED(encode(text, out)); }

size_t trb_avx2_base64_decode(trb_text text, char *out) { return IF_SUPPORTED(decode(text, out)); }

size_t trb_avx2_unescape_slashes(trb_text text, char *out, size_t room, size_t *size) {
    (void)room;
    *size = 0;
    return IF_SUPPORTED(unescape_slashes(text, out, room, size));
}
