/* Tributary for Lua, for a program that links it statically. Put these two in package.preload:
 *
 *     "tributary.core"         luaopen_tributary_core
 *     "tributary.sqlite.core"  luaopen_tributary_sqlite_core, if the embedded store is used
 *
 * Lua states share nothing, so each may run on a thread of its own. */
#ifndef TRIBUTARY_H
#define TRIBUTARY_H

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;

__attribute__((visibility("default"))) int luaopen_tributary_core(struct lua_State *L);
__attribute__((visibility("default"))) int luaopen_tributary_sqlite_core(struct lua_State *L);

#ifdef __cplusplus
}
#endif

#endif
