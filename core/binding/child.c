/* Another program, for Lua. */
#include "system/child.h"

#include "binding/module.h"
#include "binding/values.h"

#define CHILD "tributary.child"

/* (program and arguments) -> child */
static int start(lua_State *L) {
    size_t count;
    const trb_text *words = trb_lua_push_texts(L, 1, &count);
    luaL_argcheck(L, count > 0, 1, "a program is expected");
    char **arguments = lua_newuserdatauv(L, (count + 1) * sizeof *arguments, 0);
    for (size_t i = 0; i <= count; i++) arguments[i] = i < count ? (char *)words[i].data : NULL;
    int problem = trb_child_start(trb_lua_push_object(L, sizeof(trb_child), CHILD), arguments);
    if (!problem) return 1;
    trb_error error;
    trb_error_set(&error, TRB_CONFIGURATION, "'%.*s' could not be started: %s", TRB_SHOW(words[0]),
                  strerror(problem));
    return trb_lua_fail(L, &error);
}

static trb_child *check_child(lua_State *L) {
    trb_child *child = luaL_checkudata(L, 1, CHILD);
    luaL_argcheck(L, child->process, 1, "used after it was closed");
    return child;
}

/* () -> the descriptors of the streams that have not ended */
static int pipes(lua_State *L) {
    const trb_child *child = check_child(L);
    lua_createtable(L, TRB_CHILD_STREAMS, 0);
    for (int i = 0, count = 0; i < TRB_CHILD_STREAMS; i++) {
        if (child->pipes[i] < 0) continue;
        lua_pushinteger(L, child->pipes[i]);
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

/* () -> its standard output and its standard error, once they have ended */
static int output(lua_State *L) {
    trb_child *child = check_child(L);
    if (!trb_child_read(child)) return 0;
    for (int i = 0; i < TRB_CHILD_STREAMS; i++)
        lua_pushlstring(L, trb_buffer_text(&child->output[i]).data, child->output[i].size);
    return TRB_CHILD_STREAMS;
}

static int release(lua_State *L) {
    trb_child_free(luaL_checkudata(L, 1, CHILD));
    return 0;
}

void trb_lua_open_child(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"__gc", release}, {"close", release}, {"pipes", pipes}, {"output", output}, {NULL, NULL}};
    trb_lua_define_type(L, CHILD, methods);
    lua_pushcfunction(L, start);
    lua_setfield(L, -2, "start_child");
}
