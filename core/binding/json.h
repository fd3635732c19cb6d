/* JSON to and from Lua values, with nothing lost on the way. */
#ifndef TRB_BINDING_JSON_H
#define TRB_BINDING_JSON_H

#include "binding/values.h"
#include "json/reader.h"

#define TRB_LUA_ARRAY "tributary.json.array"
/* A userdata that holds the digits of a number which Lua would round. */
#define TRB_LUA_EXACT_NUMBER "tributary.json.number"

/* Where a codec is, for its messages. A step without a name is a position in an array. */
typedef struct {
    int depth;
    struct {
        trb_text name;
        size_t position;
    } steps[TRB_JSON_MAX_DEPTH];
} trb_json_path;

/* Fails with "<problem>, at $.a[2].b". */
trb_status trb_json_path_fail(const trb_json_path *path, trb_status code, const char *problem,
                              trb_error *error);

/* Adds the value at the absolute `index`, and gives up once `out` has passed `limit` bytes. */
trb_status trb_lua_encode_json(lua_State *L, int index, size_t limit, trb_buffer *out,
                               trb_error *error);

/* Pushes the value. Strings are unescaped in place, so `json` is used up. After a failure the top
 * of the stack is of no use. */
trb_status trb_lua_decode_json(lua_State *L, trb_buffer *json, trb_error *error);

#endif
