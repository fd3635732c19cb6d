/* JSON values as bytes that sort as the service sorts the values: undefined, null, false, true,
 * numbers, and strings by UTF-16 unit. Equal values give equal bytes however they were written,
 * arrays and objects too, though those have no order that we could follow. */
#ifndef TRB_SORT_KEY_H
#define TRB_SORT_KEY_H

#include "support/buffer.h"

/* No text is undefined. No key is the start of another, so keys can be joined. */
trb_status trb_sort_key_add(trb_buffer *out, trb_text value, trb_error *error);

/* The same, but it refuses an array or an object. */
trb_status trb_sort_key_add_scalar(trb_buffer *out, trb_text value, bool descending,
                                   trb_error *error);

static inline int trb_sort_key_compare(trb_text a, trb_text b) {
    int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

#endif
