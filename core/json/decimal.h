/* Doubles to and from decimal text, correctly rounded and alike in every locale. The C library's
 * conversions are several times slower than C++'s, and follow the host program's LC_NUMERIC. */
#ifndef TRB_JSON_DECIMAL_H
#define TRB_JSON_DECIMAL_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { TRB_DECIMAL_ROOM = 32 };

/* False when the number is past a double's range. */
bool trb_decimal_read(const char *text, size_t size, double *value);

/* Writes a finite value as "%.*g" does, with up to 17 digits. Returns how many bytes that took,
 * which is at most TRB_DECIMAL_ROOM. */
size_t trb_decimal_write(double value, int digits, char *out);

#ifdef __cplusplus
}
#endif

#endif
