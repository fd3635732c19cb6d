/* A request's body. A large payload in it stays where its owner has it, and becomes base64 only on
 * its way out, a piece at a time: the whole body never exists in memory. */
#ifndef TRB_BODY_H
#define TRB_BODY_H

#include "support/base64.h"

/* All is borrowed. Without a `head` there is no body, and the other two are optional. */
typedef struct {
    trb_text head;
    trb_text payload;
    trb_text tail;
} trb_body;

static inline size_t trb_body_size(const trb_body *body) {
    return body->head.size + trb_base64_size(body->payload.size) + body->tail.size;
}

/* Fills `out` from `offset` on, as far as the body goes, and returns how many bytes that was. */
size_t trb_body_read(const trb_body *body, size_t offset, char *out, size_t room);

#endif
