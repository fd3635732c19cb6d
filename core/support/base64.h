/* Standard padded base64. Decoding is strict: no white space, and padding only at the end. */
#ifndef TRB_BASE64_H
#define TRB_BASE64_H

#include "support/buffer.h"

static inline size_t trb_base64_size(size_t byte_count) { return (byte_count + 2) / 3 * 4; }

void trb_base64_encode(trb_buffer *out, trb_text bytes);

/* Returns the text's size. `out` has room for one byte more, and `bytes` are under 1 GiB. */
size_t trb_base64_write(trb_text bytes, char *out);

/* `out` has room for `text.size` bytes, and may be `text.data` or come before it. */
bool trb_base64_decode(trb_text text, char *out, size_t *size);

/* OpenSSL's codec: it finishes what the vector code leaves, and is the tests' oracle for it. */
size_t trb_base64_write_portable(trb_text bytes, char *out);
bool trb_base64_decode_portable(trb_text text, char *out, size_t *size);

#endif
