/* Partition keys as Lua has them: a scalar, tributary.no_key, or a list of those. */
#ifndef TRB_BINDING_PARTITION_KEY_H
#define TRB_BINDING_PARTITION_KEY_H

#include "binding/values.h"

/* The JSON of the parts of the key at the absolute `index`, in ASCII and joined by commas. It is in
 * a buffer that stays on the stack. */
trb_status trb_lua_encode_partition_key(lua_State *L, int index, trb_text *json, trb_error *error);

#endif
