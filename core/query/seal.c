#include "query/seal.h"

#include "support/base64.h"

enum { CHECKSUM_BYTES = 9 };

void trb_put_number(trb_buffer *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7) trb_buffer_add_char(out, (char)(number | 0x80));
    trb_buffer_add_char(out, (char)number);
}

void trb_put_text(trb_buffer *out, trb_text text) {
    trb_put_number(out, text.size);
    trb_buffer_add(out, text);
}

uint64_t trb_take_number(trb_text *rest, uint64_t most) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && rest->size > 0; shift += 7) {
        unsigned char byte = (unsigned char)rest->data[0];
        *rest = trb_text_after(*rest, 1);
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (number > most) break;
        if (byte < 0x80) return number;
    }
    *rest = TRB_NO_TEXT;
    return 0;
}

trb_text trb_take_text(trb_text *rest) {
    uint64_t size = trb_take_number(rest, UINT64_MAX);
    if (size > rest->size) *rest = TRB_NO_TEXT;
    if (!rest->data) return TRB_TEXT("");
    trb_text text = {rest->data, (size_t)size};
    *rest = trb_text_after(*rest, text.size);
    return text;
}

size_t trb_sealed_size(size_t size) { return trb_base64_size(size + CHECKSUM_BYTES); }

static void replace_all(trb_buffer *buffer, size_t start, char from, char to) {
    for (size_t i = start; i < buffer->size; i++)
        if (buffer->data[i] == from) buffer->data[i] = to;
}

trb_status trb_seal(trb_text bytes, const trb_digest *subject, trb_buffer *out, trb_error *error) {
    trb_buffer sealed = {0};
    trb_digest checksum;
    trb_buffer_add(&sealed, bytes);
    trb_buffer_add(&sealed, (trb_text){subject->bytes, sizeof subject->bytes});
    trb_status status = trb_buffer_status(&sealed, error);
    if (status == TRB_OK) status = trb_digest_of(trb_buffer_text(&sealed), &checksum, error);
    if (status == TRB_OK) {
        size_t start = out->size;
        memcpy(sealed.data + bytes.size, checksum.bytes, CHECKSUM_BYTES);
        trb_base64_encode(out, (trb_text){sealed.data, bytes.size + CHECKSUM_BYTES});
        while (out->size > start && out->data[out->size - 1] == '=') out->size--;
        replace_all(out, start, '+', '-');
        replace_all(out, start, '/', '_');
        status = trb_buffer_status(out, error);
    }
    trb_buffer_free(&sealed);
    return status;
}

trb_status trb_unseal(trb_text text, const trb_digest *subject, trb_buffer *out, trb_error *error) {
    if (text.size == 0) return TRB_WRONG_CONTINUATION(error);
    trb_buffer_add(out, text);
    trb_buffer_add(out, (trb_text){"===", (4 - text.size % 4) % 4});
    TRB_TRY(trb_buffer_status(out, error));
    replace_all(out, 0, '-', '+');
    replace_all(out, 0, '_', '/');
    if (!trb_base64_decode(trb_buffer_text(out), out->data, &out->size) ||
        out->size < CHECKSUM_BYTES)
        return TRB_WRONG_CONTINUATION(error);
    out->size -= CHECKSUM_BYTES;

    trb_buffer expected = {0};
    trb_status status = trb_seal(trb_buffer_text(out), subject, &expected, error);
    if (status == TRB_OK && !trb_text_equal(text, trb_buffer_text(&expected)))
        status = TRB_WRONG_CONTINUATION(error);
    trb_buffer_free(&expected);
    return status;
}
