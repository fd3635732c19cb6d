/* The tributary.json table. */
#include "binding/json_decode.h"
#include "binding/json_encode.h"
#include "binding/json_types.h"
#include "binding/module.h"
#include "support/spares.h"
#include "json/number.h"

#define SPARES "tributary.json.spares"

enum { MAX_JSON_BYTES = 64 * 1024 * 1024 };

/* The spares are an upvalue, so that a large state does not grow a buffer anew for each save. */
static int encode_within(lua_State *L, size_t limit) {
    trb_error error;
    luaL_checkany(L, 1);
    trb_buffer *json = trb_lua_push_scratch(L);
    trb_spares *spares = lua_touserdata(L, lua_upvalueindex(1));
    trb_spares_lend(spares, json, SIZE_MAX);
    TRB_LUA_TRY(trb_lua_encode_json(L, 1, limit, json, &error));
    lua_pushlstring(L, json->data, json->size);
    trb_spares_return(spares, json);
    trb_lua_free_scratch(L, json);
    return 1;
}

static int free_spares(lua_State *L) {
    trb_spares_free(luaL_checkudata(L, 1, SPARES));
    return 0;
}

static int encode(lua_State *L) { return encode_within(L, MAX_JSON_BYTES); }

/* (value, bytes) -> its JSON */
static int encode_limited(lua_State *L) {
    return encode_within(L, (size_t)luaL_checkinteger(L, 2));
}

/* Anything but a table is ignored, such as the count that gsub returns. */
static bool asks_for_nearest(lua_State *L, int options) {
    bool nearest = false;
    if (!lua_istable(L, options)) return false;
    for (lua_pushnil(L); lua_next(L, options); lua_pop(L, 1)) {
        nearest = lua_type(L, -2) == LUA_TSTRING && strcmp(lua_tostring(L, -2), "numbers") == 0 &&
                  lua_type(L, -1) == LUA_TSTRING && strcmp(lua_tostring(L, -1), "nearest") == 0;
        luaL_argcheck(L, nearest, options, "the only option is numbers = \"nearest\"");
    }
    return nearest;
}

static int decode(lua_State *L) {
    trb_error error;
    trb_text text = trb_lua_check_text(L, 1);
    bool nearest = asks_for_nearest(L, 2);
    /* .NET's StreamWriter starts its text with a byte-order mark. */
    if (trb_text_starts_folded(text, TRB_TEXT("\xEF\xBB\xBF"))) text = trb_text_after(text, 3);
    /* An object with a finalizer would be a large part of what a small text costs. */
    char small_room[1024];
    trb_buffer *scratch = text.size > sizeof small_room ? trb_lua_push_scratch(L) : NULL;
    char *room = scratch ? trb_buffer_reserve(scratch, text.size) : small_room;
    /* Raised, as Lua's own lack of memory is below, so that a failure always means bad text. */
    if (!room) return luaL_error(L, "not enough memory");
    trb_status status = trb_lua_decode_json(L, text, room, nearest, &error);
    if (scratch) trb_lua_free_scratch(L, scratch);
    return status == TRB_OK ? 1 : trb_lua_fail(L, &error);
}

static int array(lua_State *L) {
    lua_settop(L, 1);
    if (lua_isnil(L, 1)) lua_newtable(L);
    else luaL_checktype(L, 1, LUA_TTABLE);
    luaL_setmetatable(L, TRB_LUA_ARRAY);
    return 1;
}

static trb_text digits_at(lua_State *L, int index) {
    const char *digits = luaL_testudata(L, index, TRB_LUA_EXACT_NUMBER);
    return (trb_text){digits, digits ? lua_rawlen(L, index) : 0};
}

static int number_to_string(lua_State *L) {
    lua_pushlstring(L, luaL_checkudata(L, 1, TRB_LUA_EXACT_NUMBER), lua_rawlen(L, 1));
    return 1;
}

static int numbers_equal(lua_State *L) {
    trb_text a = digits_at(L, 1);
    trb_text b = digits_at(L, 2);
    lua_pushboolean(L, a.data && b.data && trb_text_equal(a, b));
    return 1;
}

static int to_number(lua_State *L) {
    trb_text digits = digits_at(L, 1);
    lua_settop(L, 1);
    if (digits.data) lua_pushnumber(L, trb_json_nearest_double(digits));
    else luaL_checktype(L, 1, LUA_TNUMBER);
    return 1;
}

static int refuse_arithmetic(lua_State *L) {
    return luaL_error(L, "this number has more digits than Lua keeps: round it with "
                         "tributary.json.to_number, or decode with numbers = \"nearest\"");
}

void trb_lua_open_json(lua_State *L) {
    static const luaL_Reg number_methods[] = {{"__tostring", number_to_string},
                                              {"__eq", numbers_equal},
                                              {"__add", refuse_arithmetic},
                                              {"__sub", refuse_arithmetic},
                                              {"__mul", refuse_arithmetic},
                                              {"__div", refuse_arithmetic},
                                              {"__idiv", refuse_arithmetic},
                                              {"__mod", refuse_arithmetic},
                                              {"__pow", refuse_arithmetic},
                                              {"__unm", refuse_arithmetic},
                                              {"__lt", refuse_arithmetic},
                                              {"__le", refuse_arithmetic},
                                              {NULL, NULL}};
    static const luaL_Reg functions[] = {{"encode", encode},
                                         {"decode", decode},
                                         {"array", array},
                                         {"to_number", to_number},
                                         {NULL, NULL}};
    trb_lua_define_type(L, TRB_LUA_EXACT_NUMBER, number_methods);
    luaL_newmetatable(L, TRB_LUA_ARRAY);
    lua_pop(L, 1);

    trb_lua_define_type(L, SPARES, (const luaL_Reg[]){{"__gc", free_spares}, {NULL, NULL}});
    lua_newtable(L);
    trb_lua_push_object(L, sizeof(trb_spares), SPARES);
    lua_pushvalue(L, -1);
    lua_pushcclosure(L, encode_limited, 1);
    lua_setfield(L, -4, "encode_limited");
    luaL_setfuncs(L, functions, 1);
    lua_pushlightuserdata(L, NULL); /* which is also lua-cjson's null, and ngx.null */
    lua_setfield(L, -2, "null");
    lua_setfield(L, -2, "json");
}
