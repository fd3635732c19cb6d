/* Which of a container's keys a query or a feed is about. `key` is a JSON array of the parts that
 * were given, or is empty for every key. */
#ifndef TRB_SCOPE_H
#define TRB_SCOPE_H

#include "cosmos/operation.h"

typedef enum {
    TRB_EVERY_KEY,
    TRB_ONE_KEY,
    TRB_KEY_PREFIX,
    TRB_KEY_OR_PREFIX /* read the container, and ask again */
} trb_scope;

/* `parts` are JSON, joined by commas; or no text. */
void trb_scope_add_key(trb_buffer *key, trb_text parts);

/* Narrows `span` for a prefix. */
trb_status trb_scope_find(const trb_container *container, trb_text key, bool may_be_prefix,
                          trb_scope *scope, trb_span *span, trb_error *error);

/* Adds bytes that are the same only for the same container and key. */
trb_status trb_scope_add_identity(trb_buffer *out, const trb_container *container, trb_text key,
                                  trb_error *error);

/* Addresses an operation to one whole key. */
void trb_scope_address(trb_text key, trb_operation *operation);

#endif
