/* The Lua types that keep what JSON says and a Lua value would not. */
#ifndef TRB_BINDING_JSON_TYPES_H
#define TRB_BINDING_JSON_TYPES_H

#define TRB_LUA_ARRAY "tributary.json.array"

/* A userdata that holds the digits of a number which Lua would round. */
#define TRB_LUA_EXACT_NUMBER "tributary.json.number"

#endif
