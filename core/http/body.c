#include "http/body.h"

static trb_text take_front(trb_text *text, size_t most) {
    trb_text front = {text->data, text->size < most ? text->size : most};
    if (front.size > 0) *text = trb_text_after(*text, front.size);
    return front;
}

static size_t take_text(trb_text *text, char *out, size_t room) {
    trb_text front = take_front(text, room);
    if (front.size > 0) memcpy(out, front.data, front.size);
    return front.size;
}

size_t trb_body_take(trb_body *rest, char *out, size_t room) {
    size_t size = take_text(&rest->head, out, room);
    if (size < room && rest->payload.size > 0)
        size += trb_base64_write(take_front(&rest->payload, (room - size - 1) / 4 * 3), out + size);
    if (rest->payload.size == 0) size += take_text(&rest->tail, out + size, room - size);
    return size;
}
