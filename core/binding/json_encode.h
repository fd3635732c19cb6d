/* From Lua values to JSON, with nothing lost on the way. */
#ifndef TRB_BINDING_JSON_ENCODE_H
#define TRB_BINDING_JSON_ENCODE_H

#include "binding/values.h"

/* Adds the value at the absolute `index`, and gives up once `out` has passed `limit` bytes. */
trb_status trb_lua_encode_json(lua_State *L, int index, size_t limit, trb_buffer *out,
                               trb_error *error);

#endif
