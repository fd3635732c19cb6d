/* tributary.core.frame. A part is a table { encoding, bytes }, or nil. */
#include "model/frame.h"

#include <openssl/sha.h>

#include "binding/module.h"
#include "binding/values.h"
#include "model/compression.h"

#define COMPRESSOR "tributary.compressor"

enum { MAX_STATE_BYTES = 64 * 1024 * 1024 };

static int is_one(lua_State *L) {
    lua_pushboolean(L, trb_frame_is_one(trb_lua_check_text(L, 1)));
    return 1;
}

/* (payload) -> { header = its text, state = part, pending = part } */
static int read_frame(lua_State *L) {
    static const char *const names[] = {
        [TRB_FRAME_STATE] = "state", [TRB_FRAME_PENDING] = "pending"};
    trb_error error;
    trb_frame frame;
    TRB_LUA_TRY(trb_frame_read(trb_lua_check_text(L, 1), &frame, &error));
    lua_createtable(L, 0, TRB_FRAME_PARTS);
    trb_lua_set_text(L, "header", frame.parts[TRB_FRAME_HEADER]);
    for (int part = TRB_FRAME_STATE; part < TRB_FRAME_PARTS; part++) {
        if (frame.encodings[part] == TRB_PART_ABSENT) continue;
        lua_createtable(L, 0, 2);
        trb_lua_set_integer(L, "encoding", frame.encodings[part]);
        trb_lua_set_text(L, "bytes", frame.parts[part]);
        lua_setfield(L, -2, names[part]);
    }
    return 1;
}

/* (header's text, state, pending) -> payload */
static int write_frame(lua_State *L) {
    trb_error error;
    trb_frame frame = {{TRB_PART_PLAIN}, {trb_lua_check_text(L, 1)}};
    for (int part = TRB_FRAME_STATE; part < TRB_FRAME_PARTS; part++) {
        if (!lua_istable(L, part + 1)) continue;
        frame.encodings[part] = (unsigned char)trb_lua_number_field(L, part + 1, "encoding", 0);
        frame.parts[part] = trb_lua_text_field(L, part + 1, "bytes");
    }
    trb_buffer *payload = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_frame_write(&frame, payload, &error));
    return trb_lua_return_buffer(L, payload);
}

static int compress(lua_State *L) {
    trb_error error;
    trb_text plain = trb_lua_check_text(L, 1);
    trb_buffer *packed = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_compress(lua_touserdata(L, lua_upvalueindex(1)), plain, packed, &error));
    return trb_lua_return_buffer(L, packed);
}

static int expand(lua_State *L) {
    trb_error error;
    trb_text packed = trb_lua_check_text(L, 1);
    trb_buffer *plain = trb_lua_push_scratch(L);
    trb_compressor *compressor = lua_touserdata(L, lua_upvalueindex(1));
    TRB_LUA_TRY(trb_expand(compressor, packed, MAX_STATE_BYTES, plain, &error));
    return trb_lua_return_buffer(L, plain);
}

/* (bytes) -> their SHA-256 */
static int digest(lua_State *L) {
    trb_text bytes = trb_lua_check_text(L, 1);
    unsigned char hash[SHA256_DIGEST_LENGTH];
    if (!SHA256((const unsigned char *)bytes.data, bytes.size, hash))
        return luaL_error(L, "not enough memory");
    lua_pushlstring(L, (const char *)hash, sizeof hash);
    return 1;
}

static int free_compressor(lua_State *L) {
    trb_compressor_free(luaL_checkudata(L, 1, COMPRESSOR));
    return 0;
}

void trb_lua_open_frame(lua_State *L) {
    static const luaL_Reg compressor_methods[] = {{"__gc", free_compressor}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"is_one", is_one},
                                         {"read", read_frame},
                                         {"write", write_frame},
                                         {"compress", compress},
                                         {"expand", expand},
                                         {"digest", digest},
                                         {NULL, NULL}};
    trb_lua_define_type(L, COMPRESSOR, compressor_methods);
    lua_newtable(L);
    trb_compressor *compressor = trb_lua_push_object(L, sizeof *compressor, COMPRESSOR);
    *compressor = (trb_compressor){0};
    luaL_setfuncs(L, functions, 1);
    trb_lua_set_integer(L, "PLAIN", TRB_PART_PLAIN);
    trb_lua_set_integer(L, "ZSTD", TRB_PART_ZSTD);
    trb_lua_set_integer(L, "MAX_STATE_BYTES", MAX_STATE_BYTES);
    lua_setfield(L, -2, "frame");
}
