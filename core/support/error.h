/* Failures: a stable code and a message of one line. */
#ifndef TRB_ERROR_H
#define TRB_ERROR_H

typedef enum {
    TRB_OK,
    TRB_ARGUMENT,
    TRB_FORMAT,
    TRB_CORRUPT,
    TRB_CONFIGURATION,
    TRB_INVALID_OPERATION,
    TRB_NOT_FOUND,
    TRB_CONFLICT,
    TRB_PRECONDITION_FAILED,
    TRB_BAD_REQUEST,
    TRB_UNAUTHORIZED,
    TRB_FORBIDDEN,
    TRB_TOO_LARGE,
    TRB_THROTTLED,
    TRB_UNAVAILABLE,
    TRB_TIMEOUT,
    TRB_CANCELLED,
    TRB_OUTCOME_UNKNOWN,
    TRB_STATUS_COUNT
} trb_status;

typedef struct {
    trb_status code;
    const char *reason; /* optional: why, in one stable word. Setting an error clears it */
    char message[1024];
} trb_error;

/* The public name of each status, then NULL. */
extern const char *const trb_status_names[TRB_STATUS_COUNT + 1];

/* Control characters and broken UTF-8 in the message are replaced, so that it is safe in a log or
 * on a terminal. The arguments may point into `error->message`. */
void trb_error_set(trb_error *error, trb_status code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Records a failure and gives its code: `return TRB_FAIL(error, TRB_FORMAT, "...")`. */
#define TRB_FAIL(error, code, ...) (trb_error_set(error, code, __VA_ARGS__), (trb_status)(code))
#define TRB_OUT_OF_MEMORY(error)                                                                   \
    (trb_error_set(error, TRB_UNAVAILABLE, "out of memory"), (error)->reason = "memory",           \
     (trb_status)TRB_UNAVAILABLE)

/* Returns from the calling function unless `call` gives TRB_OK. */
#define TRB_TRY(call)                                                                              \
    do {                                                                                           \
        trb_status tried = (call);                                                                 \
        if (tried != TRB_OK) return tried;                                                         \
    } while (0)

#endif
