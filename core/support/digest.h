#ifndef TRB_DIGEST_H
#define TRB_DIGEST_H

#include "support/error.h"
#include "support/text.h"

/* The start of a SHA-256, so that nobody can make two values collide. */
typedef struct {
    char bytes[16];
} trb_digest;

trb_status trb_digest_of(trb_text bytes, trb_digest *digest, trb_error *error);

#endif
