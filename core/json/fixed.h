/* Doubles to and from decimals without an exponent, which is nearly every float of a game. From
 * 1e-4 to 1e15, a mantissa times a power of ten fits in 128 bits, so the arithmetic is exact, and
 * takes a third of the time of decimal.h. Both may decline, and always do without 128-bit integers.
 */
#ifndef TRB_JSON_FIXED_H
#define TRB_JSON_FIXED_H

#include "support/text.h"

/* Writes the fewest digits that read back as `value`, with a point among them, in at most
 * TRB_DECIMAL_ROOM bytes. Returns how many, or 0 to decline. */
size_t trb_fixed_write(double value, char *out);

/* Takes a number token's raw text, and its digits and decimals from the reader. True if it gives
 * the nearest double, and that double, printed with as many digits, reads the same. */
bool trb_fixed_read(trb_text number, uint64_t digits, int decimals, double *value);

#endif
