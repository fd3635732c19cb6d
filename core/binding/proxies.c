#include "binding/proxies.h"

#include "binding/json_types.h"
#include "json/reader.h"

static int metafield_type(lua_State *L, const char *name) {
    if (!luaL_getmetafield(L, -1, name)) return LUA_TNIL;
    int type = lua_type(L, -1);
    lua_pop(L, 1);
    return type;
}

static bool is_empty(lua_State *L) {
    lua_pushnil(L);
    if (!lua_next(L, -2)) return true;
    lua_pop(L, 2);
    return false;
}

/* A class has a function among its entries, or passes the lookup on to another class. */
static bool indexes_data(lua_State *L) {
    int top = lua_gettop(L);
    bool has_data = false, is_class = false;
    luaL_getmetafield(L, top, "__index");
    is_class = metafield_type(L, "__index") != LUA_TNIL && metafield_type(L, "__pairs") == LUA_TNIL;
    for (lua_pushnil(L); !is_class && lua_next(L, top + 1); lua_pop(L, 1)) {
        is_class = lua_isfunction(L, -1);
        has_data |= lua_type(L, -2) != LUA_TSTRING || strncmp(lua_tostring(L, -2), "__", 2) != 0;
    }
    lua_settop(L, top);
    return has_data && !is_class;
}

trb_table_kind trb_lua_table_kind(lua_State *L) {
    if (!lua_getmetatable(L, -1)) return TRB_PLAIN_TABLE;
    lua_pop(L, 1);
    if (metafield_type(L, "__pairs") != LUA_TNIL) return TRB_LISTED_PROXY;
    int index = metafield_type(L, "__index");
    if (index == LUA_TNIL || !is_empty(L)) return TRB_PLAIN_TABLE;
    if (metafield_type(L, "__len") != LUA_TNIL) return TRB_LISTED_PROXY;
    bool hides =
        index == LUA_TTABLE ? indexes_data(L) : metafield_type(L, "__newindex") != LUA_TNIL;
    return hides ? TRB_OPAQUE_PROXY : TRB_PLAIN_TABLE;
}

typedef struct {
    lua_State *L;
    int copies; /* the index of a table from each original to its copy */
    size_t budget;
} resolver;

static bool resolve(resolver *r, int depth);

/* Takes a key and a value off the stack. */
static bool add_entry(resolver *r, int copy, int depth) {
    if (r->budget == 0) return false;
    r->budget--;
    if (!resolve(r, depth + 1)) return false;
    lua_rawset(r->L, copy);
    return true;
}

static int raw_next(lua_State *L) { return lua_next(L, 1) ? 2 : 0; }

static bool copy_pairs(resolver *r, int original, int depth) {
    lua_State *L = r->L;
    int copy = original + 1;
    if (luaL_getmetafield(L, original, "__pairs")) {
        lua_pushvalue(L, original);
        lua_call(L, 1, 3);
    } else {
        lua_pushcfunction(L, raw_next);
        lua_pushvalue(L, original);
        lua_pushnil(L);
    }
    for (;;) {
        for (int part = 1; part <= 3; part++) lua_pushvalue(L, copy + part);
        lua_call(L, 2, 2);
        if (lua_isnil(L, -2)) return true;
        lua_pushvalue(L, -2);
        lua_replace(L, copy + 3);
        if (!add_entry(r, copy, depth)) return false;
    }
}

static bool copy_positions(resolver *r, int original, int depth) {
    lua_State *L = r->L;
    luaL_callmeta(L, original, "__len");
    lua_Integer length = lua_tointeger(L, -1);
    for (lua_Integer position = 1; position <= length; position++) {
        lua_pushinteger(L, position);
        lua_pushinteger(L, position);
        lua_gettable(L, original);
        if (lua_isnil(L, -1)) { /* so __len counts something other than positions */
            lua_pushvalue(L, original);
            lua_replace(L, original + 1);
            return true;
        }
        if (!add_entry(r, original + 1, depth)) return false;
    }
    return true;
}

/* What it cannot resolve stays as it is, for the encoder to refuse by its path. */
static bool resolve(resolver *r, int depth) {
    lua_State *L = r->L;
    int original = lua_gettop(L);
    if (!lua_istable(L, original) || depth > TRB_JSON_MAX_DEPTH) return true;
    luaL_checkstack(L, 12, NULL);
    trb_table_kind kind = trb_lua_table_kind(L);
    if (kind == TRB_OPAQUE_PROXY || (kind == TRB_PLAIN_TABLE && is_empty(L))) return true;
    bool by_position = kind == TRB_LISTED_PROXY && metafield_type(L, "__pairs") == LUA_TNIL;

    lua_pushvalue(L, original);
    lua_rawget(L, r->copies);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        lua_newtable(L);
        if (by_position) luaL_setmetatable(L, TRB_LUA_ARRAY);
        lua_pushvalue(L, original);
        lua_pushvalue(L, original + 1);
        lua_rawset(L, r->copies);
        if (!(by_position ? copy_positions : copy_pairs)(r, original, depth)) return false;
    }
    lua_settop(L, original + 1);
    lua_replace(L, original);
    return true;
}

bool trb_lua_resolve_proxies(lua_State *L, size_t budget) {
    lua_newtable(L);
    lua_insert(L, -2);
    return resolve(&(resolver){L, lua_gettop(L) - 1, budget}, 0);
}
