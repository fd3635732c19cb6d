#include "sqlite/index_key.h"

#include <limits.h>

#include "support/sortable.h"

/* No kind and no entity's number starts with it. */
enum { HIGHEST_BYTE = 0xFF };

static void add_byte(trb_index_key *key, unsigned byte) {
    key->bytes[key->size++] = (unsigned char)byte;
}

static void add_big_endian(trb_index_key *key, uint64_t bits) {
    for (size_t byte = sizeof bits; byte-- > 0;)
        add_byte(key, (unsigned char)(bits >> byte * CHAR_BIT));
}

static trb_index_key key_of_byte(unsigned byte) {
    return (trb_index_key){1, {(unsigned char)byte}};
}

/* No value's key starts with another's. */
static trb_index_key key_of_value(const trb_index_value *value) {
    trb_index_key key = key_of_byte(value->kind);
    switch (value->kind) {
    case TRB_INDEX_BOOLEAN: add_byte(&key, value->number != 0); break;
    case TRB_INDEX_NUMBER:
        trb_sortable_number(value->number, key.bytes + key.size);
        key.size += TRB_SORTABLE_NUMBER_BYTES;
        break;
    case TRB_INDEX_STRING:
        memcpy(key.bytes + key.size, value->text, value->size);
        trb_sortable_string(key.bytes + key.size, value->size);
        key.size += value->size;
        add_byte(&key, 0);
        break;
    }
    return key;
}

trb_index_key trb_index_key_of(const trb_index_value *value, int64_t entity) {
    trb_index_key key = key_of_value(value);
    add_big_endian(&key, (uint64_t)entity);
    return key;
}

trb_index_key trb_index_key_from(trb_text bytes) {
    trb_index_key key = {0};
    key.size = bytes.size < TRB_MAX_INDEX_KEY_BYTES ? bytes.size : TRB_MAX_INDEX_KEY_BYTES;
    if (key.size > 0) memcpy(key.bytes, bytes.data, key.size);
    return key;
}

static bool precedes(const trb_index_key *a, const trb_index_key *b) {
    int order = memcmp(a->bytes, b->bytes, a->size < b->size ? a->size : b->size);
    return order < 0 || (order == 0 && a->size < b->size);
}

static void keep_from(trb_index_range *range, trb_index_key from) {
    if (precedes(&range->from, &from)) range->from = from;
}

static void keep_before(trb_index_range *range, trb_index_key before) {
    if (precedes(&before, &range->before)) range->before = before;
}

static trb_index_key followed_by(trb_index_key key, unsigned byte) {
    add_byte(&key, byte);
    return key;
}

trb_index_range trb_index_range_of_all(void) {
    return (trb_index_range){key_of_byte(0), key_of_byte(HIGHEST_BYTE)};
}

void trb_index_range_compare(trb_index_range *range, trb_comparison comparison,
                             const trb_index_value *value) {
    trb_index_key first = key_of_value(value), past_last = followed_by(first, HIGHEST_BYTE);
    keep_from(range, key_of_byte(value->kind));
    keep_before(range, key_of_byte(value->kind + 1U));
    if (comparison == TRB_EQUAL || comparison == TRB_AT_LEAST) keep_from(range, first);
    if (comparison == TRB_EQUAL || comparison == TRB_AT_MOST) keep_before(range, past_last);
    if (comparison == TRB_ABOVE) keep_from(range, past_last);
    if (comparison == TRB_BELOW) keep_before(range, first);
}

void trb_index_range_after(trb_index_range *range, trb_index_key key, bool descending) {
    if (descending) keep_before(range, key);
    else keep_from(range, followed_by(key, 0));
}

void trb_index_range_up_to(trb_index_range *range, trb_index_key key, bool descending) {
    if (descending) keep_from(range, key);
    else keep_before(range, followed_by(key, 0));
}
