/* What a reply means. Decisions rest on status and substatus; the body only adds to messages. */
#ifndef TRB_RESPONSE_H
#define TRB_RESPONSE_H

#include "cosmos/batch.h"
#include "cosmos/operation.h"
#include "http/message.h"

typedef enum {
    TRB_DONE,
    TRB_ABSENT,     /* a plain 404 for one item */
    TRB_REFUSED,    /* not applied, and another try would end the same way */
    TRB_NO_PARENT,  /* the database or container is missing */
    TRB_BUSY,       /* 429 */
    TRB_CONTENDED,  /* 449, or a container that is still being created */
    TRB_LAGGING,    /* this replica has not reached the session token */
    TRB_MOVED,      /* this region does not take writes, or is gone */
    TRB_BAD_TOKEN,  /* the credential was not accepted */
    TRB_UNREACHED,  /* nothing was sent */
    TRB_NO_VERDICT, /* it may have been applied */
} trb_verdict;

/* Values of x-ms-substatus. */
enum {
    TRB_NOT_THE_WRITE_REGION = 3,
    TRB_WRONG_PARTITION_KEY = 1001,
    TRB_SESSION_NOT_REACHED = 1002,
    TRB_RANGE_GONE = 1002,
    TRB_NEEDS_QUERY_PLAN = 1004,
    TRB_RANGE_CHANGING = 1007,
    TRB_REGION_GONE = 1008,
    TRB_CONTAINER_BEING_CREATED = 1013,
    TRB_PARTITION_FULL = 1014,
    TRB_ID_CLASH = 3302,
    TRB_TOKEN_EXPIRED = 5006,
    TRB_NOT_ALLOWED_BY_ROLE = 5300,
    TRB_MAY_NOT_READ_METADATA = 5301,
    TRB_MAY_NOT_USE_DATA = 5302,
};

/* Whether a request to one range has to go to that range's successors. */
static inline bool trb_range_is_gone(int status, int substatus) {
    return status == 410 && (substatus == TRB_RANGE_GONE || substatus == TRB_RANGE_CHANGING);
}

/* The text points into the reply. */
typedef struct {
    trb_verdict verdict;
    int status; /* 0 without a whole reply */
    int substatus;
    int position;      /* of the operation that sank a batch, from 1 */
    size_t put_off;    /* how many operations of a bulk request were not tried */
    bool is_throttled; /* some of those got 429 */
    double request_charge;
    double retry_after; /* seconds; negative when not given */
    trb_text etag;
    trb_text continuation;
    trb_text session_token;
    trb_text activity_id;
    trb_text date;
    trb_text container_rid;
    bool foreign; /* it did not come from Cosmos: a proxy's page, say */
} trb_response;

void trb_response_read(trb_response *response, const trb_reply *reply, const trb_prepared *asked);

/* One operation's result in a bulk request, as a response of its own. */
void trb_response_of_result(trb_response *response, const trb_batch_result *result);

/* The failure that this response is, if the call ends with it. */
void trb_response_explain(const trb_response *response, const trb_reply *reply,
                          const trb_request *request, trb_error *error);

#endif
