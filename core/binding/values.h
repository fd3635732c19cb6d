/* Moving values between Lua and C. A wrong type raises; bad content is a failure. */
#ifndef TRB_VALUES_H
#define TRB_VALUES_H

#include "binding/compat.h"
#include "support/buffer.h"

/* A string, never a number in its place. The text lives as long as the Lua value. */
trb_text trb_lua_check_text(lua_State *L, int index);
trb_text trb_lua_optional_text(lua_State *L, int index);

/* Fields of the table at the absolute `index`, which keeps their text alive. A missing one gives
 * no text, false, `otherwise` or NULL. */
trb_text trb_lua_text_field(lua_State *L, int index, const char *name);
bool trb_lua_flag_field(lua_State *L, int index, const char *name);
double trb_lua_number_field(lua_State *L, int index, const char *name, double otherwise);
void *trb_lua_object_field(lua_State *L, int index, const char *name, const char *type);

/* These set a field of the table on top of the stack. Text that is not given sets none. */
void trb_lua_set_text(lua_State *L, const char *name, trb_text value);
void trb_lua_set_number(lua_State *L, const char *name, double value);
void trb_lua_set_integer(lua_State *L, const char *name, int64_t value);

/* False unless the value is an integer, or a whole float that cannot have been rounded. */
bool trb_lua_to_integer(lua_State *L, int index, int64_t *value);

/* False, with nothing pushed, when this Lua's numbers cannot hold `value` exactly. */
bool trb_lua_push_integer(lua_State *L, int64_t value);

/* Pushes a userdata that holds the strings of the list at the absolute `index`, and returns them.
 */
trb_text *trb_lua_push_texts(lua_State *L, int index, size_t *count);

/* Pushes a zeroed userdata of a defined type. Its finalizer is armed before C allocates into it. */
void *trb_lua_push_object(lua_State *L, size_t size, const char *type);

/* Defines a type whose methods and metamethods are `functions`. */
void trb_lua_define_type(lua_State *L, const char *type, const luaL_Reg *functions);

/* Pushes a buffer that the collector frees, should an error jump past its user. It needs three
 * free slots on the stack. */
trb_buffer *trb_lua_push_scratch(lua_State *L);

/* Frees such a buffer, which is still on the stack and must not be used again. The collector does
 * not know their size, and could let very many pile up. */
void trb_lua_free_scratch(lua_State *L, const trb_buffer *buffer);

/* The same for every one on the stack from `first` up. */
void trb_lua_free_all_scratch(lua_State *L, int first);

/* Pushes the buffer's text, frees it, and returns 1. It raises, as Lua would, if memory was short.
 */
int trb_lua_return_buffer(lua_State *L, trb_buffer *buffer);

/* Frees the scratch buffers, pushes nil, the message and the failure table, and returns 3. */
int trb_lua_fail(lua_State *L, const trb_error *error);

/* Pushes the metatable of failure tables. */
void trb_lua_push_failure_type(lua_State *L);

/* Returns a failure from the calling Lua function unless `call`, which fills `error`, succeeds. */
#define TRB_LUA_TRY(call)                                                                          \
    do {                                                                                           \
        if ((call) != TRB_OK) return trb_lua_fail(L, &error);                                      \
    } while (0)

#endif
