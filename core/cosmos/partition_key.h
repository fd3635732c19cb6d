/* Hierarchical partition keys: their paths, and the EPKs that a prefix covers. */
#ifndef TRB_PARTITION_KEY_H
#define TRB_PARTITION_KEY_H

#include "cosmos/range_map.h"

enum { TRB_MAX_KEY_PARTS = 3 };

/* `paths` are joined by commas, as in "/tenant,/user". */
trb_status trb_key_paths_check(trb_text paths, trb_error *error);

/* Adds the value of a new container's "partitionKey". */
void trb_key_paths_add_definition(trb_buffer *out, trb_text paths);

/* `prefix` is a JSON array of one or two scalars, with {} for a part that an item lacks. */
trb_status trb_key_prefix_span(trb_text prefix, trb_span *span, trb_error *error);

#endif
