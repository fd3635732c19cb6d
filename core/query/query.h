/* One query, as a state machine that does no I/O. A driver calls trb_query_advance until that fails
 * or gives TRB_QUERY_FINISH, and does what each step says:
 *
 * - TRB_QUERY_ASK: for each number below step.count, side by side, run an exchange of
 *   trb_query_request. Then call trb_query_receive, or trb_query_recover if it failed.
 * - TRB_QUERY_WAIT: sleep for step.seconds.
 * - TRB_QUERY_DELIVER: hand over step.rows. trb_query_continuation resumes after them.
 *
 * Its promise: the rows are the whole answer, or a failure ends them. */
#ifndef TRB_QUERY_H
#define TRB_QUERY_H

#include "cosmos/response.h"

enum { TRB_MAX_RANGES_AT_ONCE = 16 };

typedef struct trb_query trb_query;

/* All text is copied. */
typedef struct {
    trb_container *container; /* it outlasts the query */
    trb_text body;            /* {"query": ..., "parameters": [...]} */
    trb_text partition_key;   /* the JSON of its parts, joined by commas; no text for every key */
    bool may_be_prefix;
    trb_text continuation; /* optional */
    int64_t page_size;     /* 0 for the service's default, and -1 for its largest */
} trb_query_options;

typedef enum {
    TRB_QUERY_ASK,
    TRB_QUERY_WAIT,
    TRB_QUERY_DELIVER,
    TRB_QUERY_FINISH
} trb_query_action;

typedef struct {
    trb_query_action action;
    size_t count;
    double seconds;
    trb_buffer *rows; /* a JSON array that is not empty, and is the driver's until it advances */
} trb_query_step;

trb_status trb_query_new(const trb_query_options *options, trb_query **query, trb_error *error);
void trb_query_free(trb_query *query);

/* The bytes that it holds for rows: its pages, groups and DISTINCT values. */
size_t trb_query_memory(const trb_query *query);

/* After a failure, every later call gives the same one. */
trb_status trb_query_advance(trb_query *query, trb_query_step *step, trb_error *error);

/* Whether `number` is one of the requests that the last step asked for, and has had no reply. */
bool trb_query_is_asking(const trb_query *query, size_t number);

/* Completes `operation`, whose text then points into the query, and writes its body. */
void trb_query_request(const trb_query *query, size_t number, trb_operation *operation,
                       trb_buffer *body);

/* Takes a request's successful reply. True if that was a page, and not metadata. */
bool trb_query_receive(trb_query *query, size_t number, const trb_response *response,
                       trb_text reply);

/* Takes the status of a request that failed. False if the query ends with that failure. */
bool trb_query_recover(trb_query *query, size_t number, int status, int substatus);

/* Adds the continuation to `out`; or nothing, if no row follows or the query has not begun. A
 * query whose text shows that it cannot resume is refused even then. */
trb_status trb_query_continuation(const trb_query *query, trb_buffer *out, trb_error *error);

#endif
