/* The differences between Lua 5.4 and LuaJIT, which is built against the 5.1 headers. */
#ifndef TRB_COMPAT_H
#define TRB_COMPAT_H

#include <lauxlib.h>
#include <lua.h>

#if LUA_VERSION_NUM == 501

/* LuaJIT 2.1 has these, though LuaRocks may hand us the headers of plain Lua 5.1. */
int lua_isyieldable(lua_State *L);
void *luaL_testudata(lua_State *L, int index, const char *name);
void luaL_setmetatable(lua_State *L, const char *name);
void luaL_setfuncs(lua_State *L, const luaL_Reg *functions, int upvalues);

#define TRB_LUA_HAS_INTEGERS 0
#define lua_rawlen lua_objlen
#define lua_isinteger(L, index) ((void)(L), (void)(index), 0)
#define lua_newuserdatauv(L, size, user_values) lua_newuserdata(L, size)

#else
#define TRB_LUA_HAS_INTEGERS 1
#endif

#endif
