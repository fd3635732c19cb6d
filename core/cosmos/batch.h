/* A transactional batch that deletes snapshots of one stream. */
#ifndef TRB_BATCH_H
#define TRB_BATCH_H

#include "support/buffer.h"

enum { TRB_MAX_BATCH = 100 };

typedef struct {
    int64_t version;
    trb_text if_match; /* optional */
} trb_deletion;

trb_status trb_batch_write(trb_text partition_key, const trb_deletion *deletions, size_t count,
                           trb_buffer *out, trb_error *error);

/* Marks each deletion that the reply says took effect. In a batch that was rolled back none did;
 * local servers, which do not roll back, report those before the one that failed. False when the
 * reply is not `count` results. */
bool trb_batch_read(trb_text reply, bool *deleted, size_t count);

#endif
