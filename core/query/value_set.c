#include "query/value_set.h"

#include <stdlib.h>

#include "query/sort_key.h"

enum { SMALLEST_CAPACITY = 16 };

struct trb_value_slot {
    trb_digest digest;
    uint32_t ordinal; /* the value's number plus one; 0 in a free slot */
};

/* The slot that has the digest, or the free one where it belongs. */
static trb_value_slot *find(trb_value_slot *slots, size_t capacity, const trb_digest *digest) {
    size_t at;
    memcpy(&at, digest->bytes, sizeof at);
    for (;; at++) {
        trb_value_slot *slot = &slots[at & (capacity - 1)];
        if (!slot->ordinal || memcmp(slot->digest.bytes, digest->bytes, sizeof digest->bytes) == 0)
            return slot;
    }
}

static size_t capacity_for_one_more(const trb_value_set *set) {
    if (set->capacity == 0) return SMALLEST_CAPACITY;
    return set->count < set->capacity / 4 * 3 ? set->capacity : set->capacity * 2;
}

static bool make_room(trb_value_set *set) {
    size_t capacity = capacity_for_one_more(set);
    if (capacity == set->capacity) return true;
    trb_value_slot *slots = calloc(capacity, sizeof *slots);
    if (!slots) return false;
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i].ordinal) *find(slots, capacity, &set->slots[i].digest) = set->slots[i];
    free(set->slots);
    set->slots = slots;
    set->capacity = capacity;
    return true;
}

trb_status trb_value_set_add(trb_value_set *set, trb_text value, size_t *number, trb_error *error) {
    trb_digest digest;
    trb_buffer_clear(&set->scratch);
    TRB_TRY(trb_sort_key_add(&set->scratch, value, error));
    TRB_TRY(trb_digest_of(trb_buffer_text(&set->scratch), &digest, error));
    if (!make_room(set)) return TRB_OUT_OF_MEMORY(error);
    trb_value_slot *slot = find(set->slots, set->capacity, &digest);
    if (!slot->ordinal) *slot = (trb_value_slot){digest, (uint32_t)++set->count};
    *number = slot->ordinal - 1;
    return TRB_OK;
}

size_t trb_value_set_memory(const trb_value_set *set) {
    return capacity_for_one_more(set) * sizeof *set->slots;
}

void trb_value_set_free(trb_value_set *set) {
    free(set->slots);
    trb_buffer_free(&set->scratch);
    *set = (trb_value_set){0};
}
