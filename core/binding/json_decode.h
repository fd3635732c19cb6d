/* From JSON to Lua values, with nothing lost on the way. */
#ifndef TRB_BINDING_JSON_DECODE_H
#define TRB_BINDING_JSON_DECODE_H

#include "binding/values.h"

/* Pushes the value. Strings are unescaped in place, so `json` is used up. After a failure the top
 * of the stack is of no use. With `nearest`, no number is opaque. */
trb_status trb_lua_decode_json(lua_State *L, trb_buffer *json, bool nearest, trb_error *error);

#endif
