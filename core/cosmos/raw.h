/* A raw request: one whose method and path its caller gives. */
#ifndef TRB_RAW_H
#define TRB_RAW_H

#include "cosmos/operation.h"

/* Checks the method and the path, and fills in those two and the link. */
trb_status trb_raw_prepare(const trb_operation *operation, trb_prepared *prepared,
                           trb_error *error);

/* The resource type that is signed for a prepared path, such as "colls". */
trb_text trb_raw_resource_type(trb_text path);

static inline bool trb_raw_takes_body(trb_text method) {
    return trb_text_equal(method, TRB_TEXT("POST")) || trb_text_equal(method, TRB_TEXT("PUT")) ||
           trb_text_equal(method, TRB_TEXT("PATCH"));
}

#endif
