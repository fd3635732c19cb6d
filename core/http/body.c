#include "http/body.h"

static trb_text front(trb_text text, size_t most) {
    return (trb_text){text.data, text.size < most ? text.size : most};
}

static size_t copy(trb_text text, char *out, size_t room) {
    text = front(text, room);
    memcpy(out, text.data, text.size);
    return text.size;
}

/* At least one byte, all from the part that `at` is in. */
static size_t read_some(const trb_body *body, size_t at, char *out, size_t room) {
    if (at < body->head.size) return copy(trb_text_after(body->head, at), out, room);
    at -= body->head.size;
    size_t digits = trb_base64_size(body->payload.size);
    if (at >= digits) return copy(trb_text_after(body->tail, at - digits), out, room);

    trb_text rest = trb_text_after(body->payload, at / 4 * 3);
    if (at % 4 == 0 && room > 4) return trb_base64_write(front(rest, (room - 1) / 4 * 3), out);
    char group[5];
    trb_text whole = {group, trb_base64_write(front(rest, 3), group)};
    return copy(trb_text_after(whole, at % 4), out, room);
}

size_t trb_body_read(const trb_body *body, size_t offset, char *out, size_t room) {
    size_t size = 0, left = trb_body_size(body) - offset;
    while (size < room && size < left)
        size += read_some(body, offset + size, out + size, room - size);
    return size;
}
