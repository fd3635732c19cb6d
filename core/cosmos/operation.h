/* The REST operations, and the parts of a request that are the same in every attempt. */
#ifndef TRB_OPERATION_H
#define TRB_OPERATION_H

#include "cosmos/container.h"
#include "cosmos/resource.h"
#include "model/document.h"

enum { TRB_MAX_PARTITION_KEY_BYTES = 2048 };

typedef enum {
    TRB_READ_ACCOUNT,
    TRB_READ_DATABASE,
    TRB_CREATE_DATABASE,
    TRB_READ_CONTAINER,
    TRB_CREATE_CONTAINER,
    TRB_READ_ITEM,
    TRB_CREATE_ITEM,
    TRB_UPSERT_ITEM,
    TRB_REPLACE_ITEM,
    TRB_DELETE_ITEM,
    TRB_PATCH_ITEM,
    TRB_QUERY,
    TRB_DELETE_BATCH, /* its caller reads a failure from the reply, and goes on singly */
    TRB_EXECUTE_BATCH,
    TRB_RAW_READ, /* these two have their caller's method and path */
    TRB_RAW_WRITE,
    TRB_PLAN_QUERY,
    TRB_READ_RANGES,
    TRB_READ_FEED,
    TRB_BULK,
    TRB_OPERATION_COUNT
} trb_operation_kind;

/* What a second arrival of the same request would do. */
typedef enum {
    TRB_READS,
    TRB_WRITES_ONCE,  /* nothing more, or last writer wins, as the caller asked */
    TRB_WRITES_AGAIN, /* it could apply the change twice */
} trb_effect;

typedef struct {
    const char *name;
    const char *method;
    trb_effect effect;
    trb_resource_kind resource;
    bool on_feed;        /* it is sent to the resource's parent */
    const char *headers; /* each closed by a line feed */
} trb_operation_traits;

extern const trb_operation_traits trb_operations[TRB_OPERATION_COUNT];

/* All text is borrowed, and is optional wherever the operation can do without it. */
typedef struct {
    trb_operation_kind kind;
    trb_container *container;
    trb_text database_id; /* when there is no container */
    trb_text item_id;
    trb_text partition_key;
    bool partition_key_is_json; /* its parts in ASCII, joined by commas; or else a string's text */
    const trb_target *target;   /* for a request to one range */
    trb_text if_match;
    trb_text if_none_match;
    trb_text continuation;
    trb_text session_token;
    trb_text headers; /* lines from trb_extra_headers_add */
    trb_text method;  /* these two are for a raw request */
    trb_text path;
    /* Its base64 goes at that offset of the body. It is not copied, and outlasts the exchange. */
    trb_text payload;
    size_t payload_at;
    size_t count; /* of the operations in a bulk request */
    int64_t page_size;
    int64_t since; /* for a feed: the first second whose changes are wanted, or 0 */
    int64_t throughput;
    bool minimal_reply;
    bool never_resend;
    bool never_hedge;
} trb_operation;

/* Zero-initialized is empty. It owns its buffers. */
typedef struct {
    trb_operation_kind kind;
    trb_buffer link; /* what is signed */
    trb_buffer headers;
    trb_buffer session_token;
    bool is_conditional_read;
    bool has_target;
    size_t count;
    const char *method; /* these two are for a raw request */
    trb_buffer path;
} trb_prepared;

/* Checks a string that is a partition key, or a part of one. */
trb_status trb_operation_check_key(trb_text key, trb_error *error);

/* Checks everything that goes into the URL or a header. */
trb_status trb_operation_prepare(const trb_operation *operation, trb_prepared *prepared,
                                 trb_error *error);
void trb_prepared_free(trb_prepared *prepared);

static inline bool trb_operation_is_batch(trb_operation_kind kind) {
    return kind == TRB_DELETE_BATCH || kind == TRB_EXECUTE_BATCH || kind == TRB_BULK;
}

static inline bool trb_operation_is_raw(trb_operation_kind kind) {
    return kind == TRB_RAW_READ || kind == TRB_RAW_WRITE;
}

/* Whether the operation is about what a container holds, and not about the account's layout. */
static inline bool trb_operation_is_on_items(trb_operation_kind kind) {
    return trb_operations[kind].resource == TRB_ITEM;
}

#endif
