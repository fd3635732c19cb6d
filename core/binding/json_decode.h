/* From JSON to Lua values, with nothing lost on the way. */
#ifndef TRB_BINDING_JSON_DECODE_H
#define TRB_BINDING_JSON_DECODE_H

#include "binding/values.h"

/* Pushes the value. Strings are unescaped into `room`, which is as large as `json`, and may be its
 * own bytes. After a failure the top of the stack is of no use. With `nearest`, no number is
 * opaque. */
trb_status trb_lua_decode_json(lua_State *L, trb_text json, char *room, bool nearest,
                               trb_error *error);

#endif
