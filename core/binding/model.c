/* Storage names, reducer hashes and retention, for Lua. */
#include "binding/keys.h"
#include "binding/module.h"
#include "model/names.h"
#include "model/retention.h"

static int storage_name(lua_State *L) {
    trb_error error;
    trb_storage_name name = {
        {trb_lua_check_text(L, 1), trb_lua_check_text(L, 2), trb_lua_check_text(L, 3)}, 1};
    if (!lua_isnoneornil(L, 4)) {
        luaL_checktype(L, 4, LUA_TNUMBER);
        if (!trb_lua_to_integer(L, 4, &name.version)) name.version = 0;
    }
    trb_buffer *text = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_storage_name_format(&name, text, &error));
    return trb_lua_return_buffer(L, text);
}

static int check_storage_name(lua_State *L) {
    trb_error error;
    trb_storage_name name;
    TRB_LUA_TRY(trb_storage_name_parse(trb_lua_check_text(L, 1), &name, &error));
    lua_pushboolean(L, true);
    return 1;
}

static int reducers_hash(lua_State *L) {
    trb_error error;
    size_t count;
    char hash[TRB_REDUCERS_HASH_SIZE];
    trb_text *names = trb_lua_push_texts(L, 1, &count);
    TRB_LUA_TRY(trb_reducers_hash(names, count, hash, &error));
    lua_pushlstring(L, hash, sizeof hash);
    return 1;
}

static int push_list(lua_State *L, const int64_t *versions, size_t count) {
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushinteger(L, (lua_Integer)versions[i]);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

/* (versions) -> the same, ascending and each once */
static int sort_versions(lua_State *L) {
    size_t count;
    int64_t *versions = trb_lua_push_integers(L, 1, &count);
    return push_list(L, versions, trb_versions_sort(versions, count));
}

/* (ascending versions, moduli, keep_last) -> those that a prune removes, lowest first */
static int select_for_pruning(lua_State *L) {
    size_t count;
    trb_retention retention = {.keep_last = (size_t)luaL_checkinteger(L, 3)};
    int64_t *versions = trb_lua_push_integers(L, 1, &count);
    retention.moduli = trb_lua_push_integers(L, 2, &retention.modulus_count);
    return push_list(L, versions, trb_retention_select(&retention, versions, count));
}

void trb_lua_open_model(lua_State *L) {
    static const luaL_Reg functions[] = {{"storage_name", storage_name},
                                         {"check_storage_name", check_storage_name},
                                         {"reducers_hash", reducers_hash},
                                         {"sort_versions", sort_versions},
                                         {"select_for_pruning", select_for_pruning},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
