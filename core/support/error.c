#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "support/utf8.h"

const char *const trb_status_names[TRB_STATUS_COUNT + 1] = {
    [TRB_OK] = "ok",
    [TRB_ARGUMENT] = "argument",
    [TRB_FORMAT] = "format",
    [TRB_CORRUPT] = "corrupt",
    [TRB_CONFIGURATION] = "configuration",
    [TRB_INVALID_OPERATION] = "invalid_operation",
    [TRB_NOT_FOUND] = "not_found",
    [TRB_CONFLICT] = "conflict",
    [TRB_PRECONDITION_FAILED] = "precondition_failed",
    [TRB_BAD_REQUEST] = "bad_request",
    [TRB_UNAUTHORIZED] = "unauthorized",
    [TRB_FORBIDDEN] = "forbidden",
    [TRB_TOO_LARGE] = "too_large",
    [TRB_THROTTLED] = "throttled",
    [TRB_UNAVAILABLE] = "unavailable",
    [TRB_TIMEOUT] = "timeout",
    [TRB_CANCELLED] = "cancelled",
    [TRB_OUTCOME_UNKNOWN] = "outcome_unknown",
};

void trb_error_set(trb_error *error, trb_status code, const char *format, ...) {
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    size_t size = strlen(message);
    trb_utf8_make_printable(message, size);
    memcpy(error->message, message, size + 1);
    error->code = code;
    error->reason = NULL;
}
