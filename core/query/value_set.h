/* A set of JSON values, which numbers them in the order that they came. It keeps a digest of each,
 * so a large value costs no more than a small one. */
#ifndef TRB_VALUE_SET_H
#define TRB_VALUE_SET_H

#include "support/buffer.h"
#include "support/digest.h"

typedef struct trb_value_slot trb_value_slot;

/* Zero-initialized is empty. It owns `slots` and `scratch`. */
typedef struct {
    trb_value_slot *slots;
    size_t capacity, count;
    trb_buffer scratch;
} trb_value_set;

/* Gives the value's number. That of a new value is the count before the call. */
trb_status trb_value_set_add(trb_value_set *set, trb_text value, size_t *number, trb_error *error);

/* The bytes that it takes, or will take once another value comes. */
size_t trb_value_set_memory(const trb_value_set *set);

/* Leaves it empty. */
void trb_value_set_free(trb_value_set *set);

#endif
