#include "support/base64.h"

#include "binding/module.h"
#include "binding/values.h"

static int to_base64(lua_State *L) {
    trb_text bytes = trb_lua_check_text(L, 1);
    trb_buffer *text = trb_lua_push_scratch(L);
    trb_base64_encode(text, bytes);
    return trb_lua_return_buffer(L, text);
}

/* (padded base64) -> its bytes, if it is that */
static int from_base64(lua_State *L) {
    trb_text text = trb_lua_check_text(L, 1);
    trb_buffer *bytes = trb_lua_push_scratch(L);
    char *room = trb_buffer_reserve(bytes, text.size);
    if (!room || trb_base64_decode(text, room, &bytes->size))
        return trb_lua_return_buffer(L, bytes);
    trb_lua_free_scratch(L, bytes);
    return 0;
}

void trb_lua_open_base64(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"to_base64", to_base64}, {"from_base64", from_base64}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
