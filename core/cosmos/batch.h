/* Transactional batches: operations on one partition that happen together or not at all. */
#ifndef TRB_BATCH_H
#define TRB_BATCH_H

#include "support/buffer.h"
#include "json/reader.h"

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

/* Adds only the operation's object to `out`. Its body comes last, before the closing brace. */
trb_status trb_batch_write_operation(const trb_batch *batch, trb_batch_operation operation,
                                     trb_error *error);

/* `out` holds a whole batch after each call. */
trb_status trb_batch_add(trb_batch *batch, trb_batch_operation operation, trb_error *error);

enum { TRB_FAILED_DEPENDENCY = 424 };

/* What the reply says of one operation. */
typedef struct {
    int status, substatus;   /* 0 if not given */
    double retry_after;      /* negative if not given */
    trb_text request_charge; /* of one that failed */
} trb_batch_result;

/* for (trb_json_reader list = trb_batch_results(reply); trb_batch_take_result(&list, &result);) */
trb_json_reader trb_batch_results(trb_text reply);
bool trb_batch_take_result(trb_json_reader *list, trb_batch_result *result);

/* Whether an operation with this status was not tried, through no fault of its own. */
static inline bool trb_batch_was_put_off(int status) {
    return status == 429 || status == TRB_FAILED_DEPENDENCY;
}

/* The position, from 1, of the operation that the batch was rolled back for; or 0. */
int trb_batch_find_culprit(trb_text reply, trb_batch_result *culprit);

/* Marks each operation that the reply says took effect. In a batch that was rolled back none did;
 * local servers, which do not roll back, report those before the one that failed. False when the
 * reply is not `count` results. */
bool trb_batch_read(trb_text reply, bool *applied, size_t count);

#endif
