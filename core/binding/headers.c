#include "binding/headers.h"

#include "binding/module.h"
#include "cosmos/headers.h"

trb_status trb_lua_header_lines(lua_State *L, int index, bool is_raw, trb_text *lines,
                                trb_error *error) {
    luaL_checktype(L, index, LUA_TTABLE);
    luaL_checkstack(L, 6, NULL);
    trb_buffer *buffer = trb_lua_push_scratch(L);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        TRB_TRY(trb_extra_headers_add(buffer, trb_lua_check_text(L, -2), trb_lua_check_text(L, -1),
                                      is_raw, error));
    *lines = trb_buffer_text(buffer);
    return TRB_OK;
}

/* (headers) -> true */
static int check_headers(lua_State *L) {
    trb_error error;
    trb_text lines;
    TRB_LUA_TRY(trb_lua_header_lines(L, 1, false, &lines, &error));
    trb_lua_free_all_scratch(L, 2);
    lua_pushboolean(L, true);
    return 1;
}

void trb_lua_open_headers(lua_State *L) {
    static const luaL_Reg functions[] = {{"check_headers", check_headers}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
