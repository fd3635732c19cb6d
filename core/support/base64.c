#include "support/base64.h"

#include <limits.h>
#include <openssl/evp.h>

#include "support/avx2.h"

size_t trb_base64_write_portable(trb_text bytes, char *out) {
    return (size_t)EVP_EncodeBlock((unsigned char *)out, (const unsigned char *)bytes.data,
                                   (int)bytes.size);
}

/* EVP_DecodeBlock skips outer white space, takes '=' anywhere, and counts padding as data. */
bool trb_base64_decode_portable(trb_text text, char *out, size_t *size) {
    if (text.size % 4 != 0 || text.size > INT_MAX) return false;
    size_t padding = 0;
    while (padding < 2 && padding < text.size && text.data[text.size - 1 - padding] == '=')
        padding++;
    if (trb_text_has((trb_text){text.data, text.size - padding}, '=')) return false;

    size_t whole = text.size / 4 * 3;
    if (whole > 0 && EVP_DecodeBlock((unsigned char *)out, (const unsigned char *)text.data,
                                     (int)text.size) != (int)whole)
        return false;
    *size = whole - padding;
    return true;
}

size_t trb_base64_write(trb_text bytes, char *out) {
    size_t taken = trb_avx2_base64_encode(bytes, out);
    size_t written = taken / 3 * 4;
    return written + trb_base64_write_portable(trb_text_after(bytes, taken), out + written);
}

void trb_base64_encode(trb_buffer *out, trb_text bytes) {
    out->failed |= bytes.size > INT_MAX / 2;
    char *room = trb_buffer_reserve(out, trb_base64_size(bytes.size) + 1);
    if (room) out->size += trb_base64_write(bytes, room);
}

bool trb_base64_decode(trb_text text, char *out, size_t *size) {
    size_t taken = trb_avx2_base64_decode(text, out);
    size_t written = taken / 4 * 3;
    if (!trb_base64_decode_portable(trb_text_after(text, taken), out + written, size)) return false;
    *size += written;
    return true;
}
