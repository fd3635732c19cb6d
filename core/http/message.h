/* What the protocol and a driver pass between them: a request to send, and a reply to fill. */
#ifndef TRB_MESSAGE_H
#define TRB_MESSAGE_H

#include "http/body.h"
#include "http/endpoint.h"
#include "support/spares.h"

enum {
    TRB_MAX_REQUEST_HEADERS = 48,
    TRB_MAX_REPLY_HEADER_BYTES = 64 * 1024,
    /* Twice the service's own limit, since it may write every '/' as "\/". */
    TRB_MAX_REPLY_BODY_BYTES = 8 * 1024 * 1024,
};

typedef struct {
    const char *method;
    trb_endpoint endpoint;
    trb_buffer url;     /* the origin, the path, and a NUL */
    trb_buffer headers; /* "name: value" lines, each closed by a NUL */
    trb_body body;
    double timeout; /* seconds for the whole attempt */
    double connect_timeout;
    double patience; /* seconds without a byte of the reply, after which the attempt is given up */
} trb_request;

/* `value` has no control character. */
static inline void trb_headers_add(trb_buffer *headers, const char *name, trb_text value) {
    trb_buffer_add_string(headers, name);
    trb_buffer_add_string(headers, ": ");
    trb_buffer_add(headers, value);
    trb_buffer_add_char(headers, '\0');
}

typedef enum {
    TRB_REPLY_PENDING,
    TRB_REPLY_COMPLETE,
    TRB_REPLY_BROKEN, /* lookup, connection or framing failed */
    TRB_REPLY_TIMED_OUT,
    TRB_REPLY_OVERSIZED,
    TRB_REPLY_UNTRUSTED,     /* the server's certificate was rejected */
    TRB_REPLY_MISCONFIGURED, /* the driver cannot work as it is set up */
} trb_reply_state;

/* Zero-initialized is pending. It owns its buffers. */
typedef struct {
    trb_reply_state state;
    bool sent; /* a driver sets this before the first byte of the request leaves */
    int status;
    bool has_head;      /* the blank line after a final reply's headers has come */
    trb_buffer headers; /* "name: value" lines, each closed by a line feed */
    size_t header_bytes;
    trb_buffer body;
    trb_spares *spares; /* optional: the body borrows from them when its first byte comes */
    char problem[384];
} trb_reply;

/* Makes the reply pending again, and keeps its memory. */
void trb_reply_reset(trb_reply *reply);
void trb_reply_free(trb_reply *reply);

/* Ends a pending reply. The first failure is the one that stands. */
void trb_reply_fail(trb_reply *reply, trb_reply_state state, const char *problem);

/* The failure of a reply that did not arrive whole. */
void trb_reply_explain(const trb_reply *reply, const trb_request *request, trb_error *error);

/* These hold the reply to its caps. After false the reply has failed, and the driver stops. A
 * status line drops the headers before it, which were an interim reply's. */
bool trb_reply_add_head_line(trb_reply *reply, trb_text line);
bool trb_reply_add_body(trb_reply *reply, trb_text bytes);

/* Takes the next header off `rest`, which starts as the text of `reply->headers`. */
bool trb_headers_next(trb_text *rest, trb_text *name, trb_text *value);

#endif
