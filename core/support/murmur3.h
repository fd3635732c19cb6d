/* Austin Appleby's MurmurHash3, in its x64 form of 128 bits, with the seed 0. */
#ifndef TRB_MURMUR3_H
#define TRB_MURMUR3_H

#include "support/text.h"

typedef struct {
    uint64_t low, high;
} trb_murmur3;

trb_murmur3 trb_murmur3_of(trb_text bytes);

#endif
