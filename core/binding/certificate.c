/* An application's certificate, for signing in. */
#include "cosmos/certificate.h"

#include "binding/module.h"
#include "binding/values.h"

#define CERTIFICATE "tributary.certificate"

/* (PEM or PKCS#12, password or nil) -> certificate */
static int read_certificate(lua_State *L) {
    trb_error error;
    trb_text file = trb_lua_check_text(L, 1), password = trb_lua_optional_text(L, 2);
    trb_certificate *certificate = trb_lua_push_object(L, sizeof *certificate, CERTIFICATE);
    if (trb_certificate_read(certificate, file, password.data, &error) == TRB_OK) return 1;
    trb_certificate_free(certificate);
    return trb_lua_fail(L, &error);
}

static const trb_certificate *check_certificate(lua_State *L) {
    const trb_certificate *certificate = luaL_checkudata(L, 1, CERTIFICATE);
    luaL_argcheck(L, certificate->key, 1, "used after it was closed");
    return certificate;
}

/* () -> each certificate as DER, the key's own first */
static int chain(lua_State *L) {
    const trb_certificate *certificate = check_certificate(L);
    lua_settop(L, 1);
    lua_newtable(L);
    for (int i = 0; i < sk_X509_num(certificate->chain); i++) {
        trb_buffer *der = trb_lua_push_scratch(L);
        trb_certificate_add_der(certificate, i, der);
        trb_lua_return_buffer(L, der);
        lua_rawseti(L, 2, i + 1);
        lua_settop(L, 2);
    }
    return 1;
}

/* () -> the bytes of its SHA-256 */
static int thumbprint(lua_State *L) {
    const trb_certificate *certificate = check_certificate(L);
    trb_buffer *digest = trb_lua_push_scratch(L);
    trb_certificate_add_thumbprint(certificate, digest);
    return trb_lua_return_buffer(L, digest);
}

/* (text) -> the bytes of its signature */
static int sign(lua_State *L) {
    trb_error error;
    const trb_certificate *certificate = check_certificate(L);
    trb_text text = trb_lua_check_text(L, 2);
    trb_buffer *signature = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_certificate_sign(certificate, text, signature, &error));
    return trb_lua_return_buffer(L, signature);
}

static int release(lua_State *L) {
    trb_certificate_free(luaL_checkudata(L, 1, CERTIFICATE));
    return 0;
}

void trb_lua_open_certificate(lua_State *L) {
    static const luaL_Reg methods[] = {{"__gc", release}, {"close", release},
                                       {"chain", chain},  {"thumbprint", thumbprint},
                                       {"sign", sign},    {NULL, NULL}};
    trb_lua_define_type(L, CERTIFICATE, methods);
    lua_pushcfunction(L, read_certificate);
    lua_setfield(L, -2, "read_certificate");
}
