/* The headers that a caller adds to a request. */
#ifndef TRB_HEADERS_H
#define TRB_HEADERS_H

#include "support/buffer.h"

enum { TRB_MAX_EXTRA_HEADERS = 24, TRB_MAX_EXTRA_HEADER_BYTES = 16 * 1024 };

/* Adds a line, closed by a NUL, unless it could break the request or its signature. Only a raw
 * request may have the headers that choose an operation, its items or its conditions. A failure
 * never shows the value, which may be a secret. */
trb_status trb_extra_headers_add(trb_buffer *lines, trb_text name, trb_text value, bool is_raw,
                                 trb_error *error);

bool trb_extra_headers_have(trb_text lines, trb_text name);

#endif
