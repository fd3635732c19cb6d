#include "support/murmur3.h"

#define FIRST_FACTOR UINT64_C(0x87C37B91114253D5)
#define SECOND_FACTOR UINT64_C(0x4CF5AD432745937F)

static uint64_t rotate(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }

/* Little-endian, with zeros past the end. */
static uint64_t word_at(trb_text bytes, size_t at) {
    uint64_t word = 0;
    for (size_t i = 0; i < 8 && at + i < bytes.size; i++)
        word |= (uint64_t)(unsigned char)bytes.data[at + i] << (8 * i);
    return word;
}

static uint64_t avalanche(uint64_t word) {
    word = (word ^ word >> 33) * UINT64_C(0xFF51AFD7ED558CCD);
    word = (word ^ word >> 33) * UINT64_C(0xC4CEB9FE1A85EC53);
    return word ^ word >> 33;
}

trb_murmur3 trb_murmur3_of(trb_text bytes) {
    uint64_t low = 0, high = 0;
    for (size_t at = 0; at < bytes.size; at += 16) {
        bool is_whole_block = bytes.size - at >= 16;
        low ^= rotate(word_at(bytes, at) * FIRST_FACTOR, 31) * SECOND_FACTOR;
        if (is_whole_block) low = (rotate(low, 27) + high) * 5 + 0x52DCE729;
        high ^= rotate(word_at(bytes, at + 8) * SECOND_FACTOR, 33) * FIRST_FACTOR;
        if (is_whole_block) high = (rotate(high, 31) + low) * 5 + 0x38495AB5;
    }
    low = (low ^ bytes.size) + (high ^ bytes.size);
    high = avalanche((high ^ bytes.size) + low);
    low = avalanche(low) + high;
    return (trb_murmur3){low, high + low};
}
