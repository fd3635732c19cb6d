/* HTTP/1.1 as bytes, for a driver that has only a socket. */
#ifndef TRB_WIRE_H
#define TRB_WIRE_H

#include "http/message.h"

/* Everything of `request` that goes before its body. */
void trb_wire_add_head(trb_buffer *out, const trb_request *request);

typedef enum {
    TRB_WIRE_HEAD,
    TRB_WIRE_SIZED_BODY,
    TRB_WIRE_BODY_UNTIL_CLOSE,
    TRB_WIRE_CHUNK_SIZE,
    TRB_WIRE_CHUNK,
    TRB_WIRE_CHUNK_END,
    TRB_WIRE_TRAILER
} trb_wire_stage;

/* Reads one reply. Zero-initialized is ready; it owns `line`. */
typedef struct {
    trb_wire_stage stage;
    trb_buffer line;
    size_t remaining;
    bool must_close;
} trb_wire_reader;

/* Feed bytes as they come, split anywhere, while `reply` is pending; and say if the peer closes. */
void trb_wire_feed(trb_wire_reader *reader, trb_reply *reply, trb_text bytes);
void trb_wire_closed(trb_wire_reader *reader, trb_reply *reply);

/* True only after one whole reply, with nothing behind it, from a peer that keeps connections. */
bool trb_wire_is_reusable(const trb_wire_reader *reader, const trb_reply *reply);

/* Frees what the reader holds, and makes it ready again. */
void trb_wire_reset(trb_wire_reader *reader);

#endif
