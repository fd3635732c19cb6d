/* Vector kernels for the payload. Each takes as many whole blocks from the front of its input as it
 * can, and returns how many bytes that was: none on a processor without AVX2. Portable code does
 * the rest, and is the only code that rejects input. */
#ifndef TRB_AVX2_H
#define TRB_AVX2_H

#include "support/text.h"

/* Writes four characters for every three bytes taken. */
size_t trb_avx2_base64_encode(trb_text text, char *out);

/* Writes three bytes for every four characters taken, and stops at a block that has anything but
 * the 64 digits. `out` has room for `text.size` bytes, and may be `text.data` or come before it. */
size_t trb_avx2_base64_decode(trb_text text, char *out);

/* Copies the inside of a JSON string with each "\/" as '/', until another escape comes or `out`,
 * which is apart from `text`, has little of its `room` left. `*size` is how much it wrote. */
size_t trb_avx2_unescape_slashes(trb_text text, char *out, size_t room, size_t *size);

#endif
