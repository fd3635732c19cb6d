/* Transactional batches: operations on one partition that happen together or not at all. */
#ifndef TRB_BATCH_H
#define TRB_BATCH_H

#include "support/buffer.h"

enum { TRB_MAX_BATCH = 100 };

/* All text is optional but the type, which is the service's word: "Create", "Patch" and so on. */
typedef struct {
    trb_text type;
    trb_text id;
    trb_text if_match;
    trb_text body; /* JSON */
} trb_batch_operation;

typedef struct {
    trb_buffer *out;
    trb_text partition_key;
    bool partition_key_is_json;
    size_t count;
    bool can_apply_twice; /* it has a patch that no etag guards */
} trb_batch;

/* `out` holds a whole batch after each call. */
trb_status trb_batch_add(trb_batch *batch, trb_batch_operation operation, trb_error *error);

typedef struct {
    int position; /* from 1; 0 if none failed */
    int status, substatus;
    double retry_after; /* negative if not given */
} trb_batch_culprit;

/* The operation that the reply says the batch was rolled back for. */
trb_batch_culprit trb_batch_find_culprit(trb_text reply);

/* Marks each operation that the reply says took effect. In a batch that was rolled back none did;
 * local servers, which do not roll back, report those before the one that failed. False when the
 * reply is not `count` results. */
bool trb_batch_read(trb_text reply, bool *applied, size_t count);

#endif
