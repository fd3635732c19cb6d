/* What a snapshot holds, apart from its key. */
#ifndef TRB_ENVELOPE_H
#define TRB_ENVELOPE_H

#include "support/text.h"

/* An envelope borrows its text. */
typedef struct {
    trb_text data;
    trb_text content_type;
    int64_t size_bytes; /* what the writer declared, which need not be `data.size` */
} trb_envelope;

#endif
