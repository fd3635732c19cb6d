#include "binding/partition_key.h"

#include "binding/json_encode.h"
#include "binding/module.h"
#include "cosmos/operation.h"
#include "json/writer.h"

#define NO_KEY "tributary.no_key"

static trb_status add_part(lua_State *L, int index, trb_buffer *out, trb_error *error) {
    if (luaL_testudata(L, index, NO_KEY)) {
        trb_buffer_add_string(out, "{}");
    } else if (lua_type(L, index) == LUA_TSTRING) {
        TRB_TRY(trb_operation_check_key(trb_lua_check_text(L, index), error));
        trb_json_add_ascii_string(out, trb_lua_check_text(L, index));
    } else {
        return trb_lua_encode_json(L, index, TRB_MAX_DOCUMENT_BYTES, out, error);
    }
    return trb_buffer_status(out, error);
}

trb_status trb_lua_encode_partition_key(lua_State *L, int index, trb_text *json, trb_error *error) {
    luaL_checkstack(L, 6, NULL);
    trb_buffer *out = trb_lua_push_scratch(L);
    int top = lua_gettop(L);
    if (!lua_istable(L, index)) TRB_TRY(add_part(L, index, out, error));
    for (int part = 1; lua_istable(L, index) && part <= (int)lua_rawlen(L, index); part++) {
        if (part > 1) trb_buffer_add_char(out, ',');
        lua_rawgeti(L, index, part);
        TRB_TRY(add_part(L, top + 1, out, error));
        lua_settop(L, top);
    }
    *json = trb_buffer_text(out);
    return TRB_OK;
}

static int no_key_to_string(lua_State *L) {
    lua_pushliteral(L, NO_KEY);
    return 1;
}

void trb_lua_open_partition_key(lua_State *L) {
    static const luaL_Reg methods[] = {{"__tostring", no_key_to_string}, {NULL, NULL}};
    trb_lua_define_type(L, NO_KEY, methods);
    trb_lua_push_object(L, 1, NO_KEY);
    lua_setfield(L, -2, "no_key");
}
