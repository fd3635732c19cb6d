/* The text of a continuation that Lua composes, sealed as a query's own is. */
#include "query/seal.h"

#include "binding/module.h"
#include "binding/values.h"

typedef trb_status conversion(trb_text from, const trb_digest *subject, trb_buffer *out,
                              trb_error *error);

static int convert(lua_State *L, conversion *run) {
    trb_text subject = trb_lua_check_text(L, 1), from = trb_lua_check_text(L, 2);
    trb_error error;
    trb_digest digest;
    trb_buffer *out = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_digest_of(subject, &digest, &error));
    TRB_LUA_TRY(run(from, &digest, out, &error));
    return trb_lua_return_buffer(L, out);
}

/* (subject, bytes) -> text */
static int seal(lua_State *L) { return convert(L, trb_seal); }

/* (subject, text) -> bytes */
static int unseal(lua_State *L) { return convert(L, trb_unseal); }

void trb_lua_open_seal(lua_State *L) {
    static const luaL_Reg functions[] = {{"seal", seal}, {"unseal", unseal}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
