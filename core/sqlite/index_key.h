/* Keys whose bytes sort as their values do in Cosmos: a value, and then its entity's number. So
 * every condition is one range of keys, and a key is a place to resume from. */
#ifndef TRB_SQLITE_INDEX_KEY_H
#define TRB_SQLITE_INDEX_KEY_H

#include "model/indexed.h"

/* A kind, a string and its end, and an entity. */
enum { TRB_MAX_INDEX_KEY_BYTES = 1 + TRB_MAX_INDEX_TEXT_BYTES + 1 + sizeof(int64_t) };

typedef struct {
    size_t size;
    unsigned char bytes[TRB_MAX_INDEX_KEY_BYTES + 1]; /* a bound may be a byte longer than a key */
} trb_index_key;

/* `from` is in it, and `before` is not. */
typedef struct {
    trb_index_key from, before;
} trb_index_range;

typedef enum { TRB_EQUAL, TRB_ABOVE, TRB_AT_LEAST, TRB_BELOW, TRB_AT_MOST } trb_comparison;

/* `entity` is not negative. */
trb_index_key trb_index_key_of(const trb_index_value *value, int64_t entity);

/* Any bytes will do. Those past the longest key are left out. */
trb_index_key trb_index_key_from(trb_text bytes);

trb_index_range trb_index_range_of_all(void);

/* None of these three can widen a range. */

/* Keeps the values that compare so with `value`, and are of its kind. */
void trb_index_range_compare(trb_index_range *range, trb_comparison comparison,
                             const trb_index_value *value);

/* Keeps what a walk in that direction meets after `key`. */
void trb_index_range_after(trb_index_range *range, trb_index_key key, bool descending);

/* Keeps the rest: what it meets up to `key`, and that. */
void trb_index_range_up_to(trb_index_range *range, trb_index_key key, bool descending);

#endif
