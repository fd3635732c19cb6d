/* JSON numbers, converted only where no digit is lost, and alike in every locale. */
#ifndef TRB_JSON_NUMBER_H
#define TRB_JSON_NUMBER_H

#include "support/buffer.h"

/* A double holds every integer below this, and tells it from its neighbours. */
#define TRB_EXACT_DOUBLE_LIMIT (INT64_C(1) << 53)

/* These four take the raw text of a TRB_JSON_NUMBER token. */

/* True without a fraction or an exponent. "-0" is no integer, since an integer drops its sign. */
bool trb_json_is_integer(trb_text number);

/* False when the number is no integer, or is past 64 bits. */
bool trb_json_to_integer(trb_text number, int64_t *value);

/* False when the nearest double, printed with as many digits, reads differently. */
bool trb_json_to_double(trb_text number, double *value);

/* Whatever is lost. Past a double's range it is an infinity, or zero. */
double trb_json_nearest_double(trb_text number);

/* Writes the first of 15, 16 and 17 digits that reads back as `value`, which is finite. A whole
 * value gets ".0", so that it stays a float. */
void trb_json_add_double(trb_buffer *out, double value);

#endif
