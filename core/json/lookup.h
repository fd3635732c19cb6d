/* Looking into a small JSON text, such as the service's metadata. A value is a slice of that text.
 * Every function takes no text, broken text or a value of another type, and then finds nothing. */
#ifndef TRB_JSON_LOOKUP_H
#define TRB_JSON_LOOKUP_H

#include "support/buffer.h"
#include "json/reader.h"

bool trb_json_is_valid(trb_text json);

trb_text trb_json_member(trb_text object, const char *name);

/* for (trb_json_reader list = trb_json_elements(array); trb_json_take(&list, &element);) */
trb_json_reader trb_json_elements(trb_text array);
bool trb_json_take(trb_json_reader *list, trb_text *element);

size_t trb_json_count(trb_text array);

int64_t trb_json_natural(trb_text value, int64_t otherwise);

/* Adds a string's text to `out`, and returns that part of it; or empty text. */
trb_text trb_json_text(trb_text value, trb_buffer *out);

#endif
