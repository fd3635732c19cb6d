#include "support/base64.h"

#include <limits.h>
#include <openssl/evp.h>

#include "support/avx2.h"

void trb_base64_encode_portable(trb_buffer *out, trb_text bytes) {
    out->failed |= bytes.size > INT_MAX / 2;
    char *room = trb_buffer_reserve(out, trb_base64_size(bytes.size) + 1);
    if (room)
        out->size += (size_t)EVP_EncodeBlock((unsigned char *)room,
                                             (const unsigned char *)bytes.data, (int)bytes.size);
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

void trb_base64_encode(trb_buffer *out, trb_text bytes) {
    char *room = trb_buffer_reserve(out, trb_base64_size(bytes.size) + 1);
    if (!room) return;
    size_t taken = trb_avx2_base64_encode(bytes, room);
    out->size += taken / 3 * 4;
    trb_base64_encode_portable(out, trb_text_after(bytes, taken));
}

bool trb_base64_decode(trb_text text, char *out, size_t *size) {
    size_t taken = trb_avx2_base64_decode(text, out);
    size_t written = taken / 4 * 3;
    if (!trb_base64_decode_portable(trb_text_after(text, taken), out + written, size)) return false;
    *size += written;
    return true;
}
