#include "binding/json_encode.h"

#include <math.h>
#include <stdlib.h>

#include "binding/json_types.h"
#include "binding/proxies.h"
#include "support/utf8.h"
#include "json/number.h"
#include "json/path.h"
#include "json/writer.h"

typedef struct {
    lua_State *L;
    trb_buffer *out;
    size_t limit;
    trb_buffer *names; /* of trb_text: those of every open object, innermost last */
    const void *tables[TRB_JSON_MAX_DEPTH];
    trb_json_path path;
    trb_error *error;
    bool met_proxy;
} encoder;

/* Each of these adds the value on top of the stack, and leaves it there. */
static trb_status add_value(encoder *e);

static trb_status refuse(const encoder *e, const char *problem) {
    return trb_json_path_fail(&e->path, TRB_ARGUMENT, problem, e->error);
}

static trb_status too_large(const encoder *e) {
    return TRB_FAIL(e->error, TRB_TOO_LARGE, "the JSON is past the limit of %zu bytes", e->limit);
}

/* Whether the value on top is that marker of OpenResty's lua-cjson, if the host has loaded it. */
static bool is_cjson_marker(lua_State *L, const char *marker) {
    static const char *const modules[] = {"cjson", "cjson.safe"};
    int value = lua_gettop(L);
    bool found = false;
    for (size_t i = 0; i < TRB_COUNT(modules) && !found; i++) {
        lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
        if (lua_istable(L, -1)) lua_getfield(L, -1, modules[i]);
        if (lua_istable(L, -1)) lua_getfield(L, -1, marker);
        found = lua_rawequal(L, value, -1);
        lua_settop(L, value);
    }
    return found;
}

static bool is_marked_as_array(lua_State *L) {
    if (!lua_getmetatable(L, -1)) return false;
    luaL_getmetatable(L, TRB_LUA_ARRAY);
    bool ours = lua_rawequal(L, -1, -2);
    lua_pop(L, 1);
    bool marked = ours || is_cjson_marker(L, "array_mt") || is_cjson_marker(L, "empty_array_mt");
    lua_pop(L, 1);
    return marked;
}

static trb_status add_step(encoder *e, trb_text name, size_t position) {
    e->path.steps[e->path.depth].name = name;
    e->path.steps[e->path.depth++].position = position;
    TRB_TRY(add_value(e));
    e->path.depth--;
    lua_pop(e->L, 1);
    return TRB_OK;
}

static trb_status add_array(encoder *e, size_t length) {
    trb_buffer_add_char(e->out, '[');
    for (size_t position = 1; position <= length; position++) {
        if (position > 1) trb_buffer_add_char(e->out, ',');
        lua_rawgeti(e->L, -1, (int)position);
        TRB_TRY(add_step(e, TRB_NO_TEXT, position));
    }
    trb_buffer_add_char(e->out, ']');
    return TRB_OK;
}

static trb_text *names_from(const encoder *e, size_t offset) {
    return (void *)(e->names->data + offset);
}

static int compare_names(const void *left, const void *right) {
    const trb_text *a = left;
    const trb_text *b = right;
    int order = memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
    return order != 0 ? order : (a->size > b->size) - (a->size < b->size);
}

/* Members are sorted, so that equal values give equal bytes. */
static trb_status add_object(encoder *e, size_t offset, size_t count) {
    if (count > 1) qsort(names_from(e, offset), count, sizeof(trb_text), compare_names);
    trb_buffer_add_char(e->out, '{');
    for (size_t i = 0; i < count; i++) {
        trb_text name = names_from(e, offset)[i];
        if (!trb_utf8_is_valid(name)) return refuse(e, "a key is not valid UTF-8");
        if (i > 0) trb_buffer_add_char(e->out, ',');
        trb_json_add_string(e->out, name);
        trb_buffer_add_char(e->out, ':');
        lua_pushlstring(e->L, name.data, name.size);
        lua_rawget(e->L, -2);
        TRB_TRY(add_step(e, name, 0));
    }
    trb_buffer_add_char(e->out, '}');
    e->names->size = offset;
    return TRB_OK;
}

static trb_status add_table(encoder *e) {
    lua_State *L = e->L;
    const void *table = lua_topointer(L, -1);
    for (int depth = 0; depth < e->path.depth; depth++)
        if (e->tables[depth] == table) return refuse(e, "a table contains itself");
    if (e->path.depth == TRB_JSON_MAX_DEPTH)
        return refuse(e, "tables are nested deeper than 128 levels");
    e->tables[e->path.depth] = table;
    luaL_checkstack(L, 6, NULL);
    trb_table_kind kind = trb_lua_table_kind(L);
    e->met_proxy = kind == TRB_LISTED_PROXY;
    if (kind != TRB_PLAIN_TABLE)
        return refuse(
            e, "a table shows its contents through __index, and has no __pairs to list them");

    size_t offset = e->names->size;
    int64_t elements = 0, highest = 0, position;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        if (lua_type(L, -2) == LUA_TSTRING) {
            trb_text name = trb_lua_check_text(L, -2);
            trb_buffer_add(e->names, (trb_text){(const char *)&name, sizeof name});
        } else if (trb_lua_to_integer(L, -2, &position) && position > 0) {
            elements++;
            highest = position > highest ? position : highest;
        } else {
            return refuse(e, "a key is neither a string nor a position in a list");
        }
    }
    TRB_TRY(trb_buffer_status(e->names, e->error));
    size_t members = (e->names->size - offset) / sizeof(trb_text);
    if (members > 0 && elements > 0)
        return refuse(e, "a table mixes string keys with list positions");
    if (elements != highest)
        return refuse(e, "a list is sparse: use string keys, or json.null in the gaps");
    return elements > 0 || (members == 0 && is_marked_as_array(L)) ? add_array(e, (size_t)elements)
                                                                   : add_object(e, offset, members);
}

static trb_status add_number(encoder *e) {
    int64_t integer;
    double real = lua_tonumber(e->L, -1);
    bool is_integer = TRB_LUA_HAS_INTEGERS ? lua_isinteger(e->L, -1) : real != 0 || !signbit(real);
    if (is_integer && trb_lua_to_integer(e->L, -1, &integer))
        trb_buffer_add_integer(e->out, integer);
    else if (isfinite(real)) trb_json_add_double(e->out, real);
    else return refuse(e, "JSON has no NaN or infinity");
    return TRB_OK;
}

static trb_status add_text(encoder *e) {
    trb_text text = trb_lua_check_text(e->L, -1);
    if (!trb_utf8_is_valid(text)) return refuse(e, "a string is not valid UTF-8");
    trb_json_add_string(e->out, text);
    return TRB_OK;
}

static trb_status add_other(encoder *e) {
    lua_State *L = e->L;
    const char *digits = luaL_testudata(L, -1, TRB_LUA_EXACT_NUMBER);
    if (digits) trb_buffer_add(e->out, (trb_text){digits, lua_rawlen(L, -1)});
    else if (lua_islightuserdata(L, -1) && !lua_touserdata(L, -1))
        trb_buffer_add_string(e->out, "null");
    else if (lua_islightuserdata(L, -1) && is_cjson_marker(L, "empty_array"))
        trb_buffer_add_string(e->out, "[]");
    else return refuse(e, lua_pushfstring(L, "a %s has no JSON form", luaL_typename(L, -1)));
    return TRB_OK;
}

static trb_status add_value(encoder *e) {
    size_t coming = lua_type(e->L, -1) == LUA_TSTRING ? lua_rawlen(e->L, -1) : 0;
    if (e->out->size + coming > e->limit) return too_large(e);
    TRB_TRY(trb_buffer_status(e->out, e->error));
    switch (lua_type(e->L, -1)) {
    case LUA_TBOOLEAN:
        trb_buffer_add_string(e->out, lua_toboolean(e->L, -1) ? "true" : "false");
        return TRB_OK;
    case LUA_TNUMBER: return add_number(e);
    case LUA_TSTRING: return add_text(e);
    case LUA_TTABLE: return add_table(e);
    default: return add_other(e);
    }
}

trb_status trb_lua_encode_json(lua_State *L, int index, size_t limit, trb_buffer *out,
                               trb_error *error) {
    int top = lua_gettop(L);
    luaL_checkstack(L, 6, NULL);
    encoder e = {
        .L = L, .out = out, .limit = limit, .names = trb_lua_push_scratch(L), .error = error};
    lua_pushvalue(L, index);
    size_t start = out->size;
    trb_status status = add_value(&e);
    if (status != TRB_OK && e.met_proxy) {
        lua_settop(L, top + 1);
        lua_pushvalue(L, index);
        out->size = start;
        e.path.depth = 0;
        e.names->size = 0;
        status = trb_lua_resolve_proxies(L, limit / 2) ? add_value(&e) : too_large(&e);
    }
    trb_buffer_free(e.names);
    lua_settop(L, top);
    return status == TRB_OK ? trb_buffer_status(out, error) : status;
}
