/* Where requests go: a scheme, a host and a port. */
#ifndef TRB_ENDPOINT_H
#define TRB_ENDPOINT_H

#include "support/error.h"
#include "support/text.h"

typedef struct {
    bool tls;
    bool loopback;
    int port;
    char host[256];   /* in lower case; an IPv6 address keeps its brackets */
    char origin[272]; /* scheme://host, and :port unless it is the scheme's own */
} trb_endpoint;

/* Plain http:// passes only for loopback, or with `allow_http`. The message never repeats `url`:
 * a connection string that lacks a ';' puts the key there. */
trb_status trb_endpoint_parse(trb_text url, bool allow_http, trb_endpoint *endpoint,
                              trb_error *error);

/* A hash of the origin, which is never 0. */
static inline uint32_t trb_endpoint_id(const trb_endpoint *endpoint) {
    return trb_text_hash(trb_text_of(endpoint->origin), TRB_HASH_SEED) | 1U;
}

/* The origin without its scheme, as the Host header has it. */
const char *trb_endpoint_authority(const trb_endpoint *endpoint);

#endif
