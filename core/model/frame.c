#include "model/frame.h"

/* Neither JSON nor MessagePack can start with 0xC1. */
#define MAGIC TRB_TEXT("\xC1TRB")

enum { VERSION = 1, LENGTH_BYTES = 4 };

bool trb_frame_is_one(trb_text payload) {
    return payload.size >= MAGIC.size && memcmp(payload.data, MAGIC.data, MAGIC.size) == 0;
}

static bool take_part(trb_text *rest, unsigned char *encoding, trb_text *part) {
    const unsigned char *bytes = (const unsigned char *)rest->data;
    if (rest->size < 1 + LENGTH_BYTES) return false;
    size_t size = 0;
    for (int i = 1; i <= LENGTH_BYTES; i++) size = size << 8 | bytes[i];
    *rest = trb_text_after(*rest, 1 + LENGTH_BYTES);
    if (size > rest->size || (bytes[0] == TRB_PART_ABSENT && size > 0)) return false;
    *encoding = bytes[0];
    *part = (trb_text){rest->data, size};
    *rest = trb_text_after(*rest, size);
    return true;
}

trb_status trb_frame_read(trb_text payload, trb_frame *frame, trb_error *error) {
    bool whole =
        trb_frame_is_one(payload) && payload.size > MAGIC.size && payload.data[MAGIC.size] != 0;
    unsigned version = whole ? (unsigned char)payload.data[MAGIC.size] : VERSION;
    if (version > VERSION) {
        trb_error_set(
            error, TRB_INVALID_OPERATION,
            "its frame has version %u, and this release reads up to %d: upgrade Tributary", version,
            VERSION);
        error->reason = "newer_format";
        return error->code;
    }
    trb_text rest = whole ? trb_text_after(payload, MAGIC.size + 1) : payload;
    for (int part = 0; whole && part < TRB_FRAME_PARTS; part++)
        whole = take_part(&rest, &frame->encodings[part], &frame->parts[part]);
    if (!whole || rest.size > 0 || frame->encodings[TRB_FRAME_HEADER] != TRB_PART_PLAIN)
        return TRB_FAIL(error, TRB_CORRUPT, "its frame is cut short or damaged");
    return TRB_OK;
}

trb_status trb_frame_write(const trb_frame *frame, trb_buffer *out, trb_error *error) {
    trb_buffer_add(out, MAGIC);
    trb_buffer_add_char(out, VERSION);
    for (int part = 0; part < TRB_FRAME_PARTS; part++) {
        size_t size = frame->parts[part].size;
        if (size > UINT32_MAX)
            return TRB_FAIL(error, TRB_TOO_LARGE, "a frame's part is past 4 GiB");
        trb_buffer_add_char(out, (char)frame->encodings[part]);
        for (int shift = 8 * (LENGTH_BYTES - 1); shift >= 0; shift -= 8)
            trb_buffer_add_char(out, (char)(size >> shift & 0xFF));
        trb_buffer_add(out, frame->parts[part]);
    }
    return trb_buffer_status(out, error);
}
