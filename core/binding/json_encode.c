#include "binding/json_encode.h"

#include <math.h>

#include "binding/json_types.h"
#include "binding/proxies.h"
#include "support/utf8.h"
#include "json/members.h"
#include "json/number.h"
#include "json/path.h"
#include "json/scan.h"
#include "json/writer.h"

/* Members wait on the stack, which saves looking them up again. LuaJIT allows 8,000 slots. */
enum { MOST_SLOTS = 4000, SLOTS_AT_A_TIME = 32 };

typedef struct {
    lua_State *L;
    trb_buffer *out;
    size_t limit;
    trb_buffer *members; /* of trb_json_member: those of every open object, innermost last */
    const void *tables[TRB_JSON_MAX_DEPTH];
    trb_json_path path;
    trb_error *error;
    bool met_proxy;
} encoder;

/* Each of these adds the value at an absolute index, and leaves the stack as it was. */
static inline trb_status add_value(encoder *e, int index);

/* For so many slots of members, and for the work on one value. */
static void make_room(lua_State *L) { luaL_checkstack(L, SLOTS_AT_A_TIME + 8, NULL); }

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

static bool add_escaped(trb_buffer *out, trb_text text) {
    if (!trb_utf8_is_valid(text)) return false;
    trb_json_add_string(out, text);
    return true;
}

static inline char *write_plain(char *at, trb_text text) {
    *at++ = '"';
    memcpy(at, text.data, text.size);
    at[text.size] = '"';
    return at + text.size + 1;
}

static inline bool add_string(trb_buffer *out, trb_text text) {
    if (!trb_json_is_all_plain(text)) return add_escaped(out, text);
    char *room = trb_buffer_reserve(out, text.size + 2);
    if (room) out->size = (size_t)(write_plain(room, text) - out->data);
    return true;
}

/* `before` is a brace or a comma. */
static inline bool add_name(trb_buffer *out, char before, trb_text name) {
    if (!trb_json_is_all_plain(name)) {
        trb_buffer_add_char(out, before);
        bool is_valid = add_escaped(out, name);
        trb_buffer_add_char(out, ':');
        return is_valid;
    }
    char *room = trb_buffer_reserve(out, name.size + 4);
    if (!room) return true;
    out->size += name.size + 4;
    *room = before;
    *write_plain(room + 1, name) = ':';
    return true;
}

static inline trb_status add_step(encoder *e, int index, trb_text name, size_t position) {
    e->path.steps[e->path.depth].name = name;
    e->path.steps[e->path.depth++].position = position;
    TRB_TRY(add_value(e, index));
    e->path.depth--;
    return TRB_OK;
}

static trb_status add_array(encoder *e, int table, size_t length) {
    trb_buffer_add_char(e->out, '[');
    for (size_t position = 1; position <= length; position++) {
        if (position > 1) trb_buffer_add_char(e->out, ',');
        lua_rawgeti(e->L, table, (int)position);
        TRB_TRY(add_step(e, table + 1, TRB_NO_TEXT, position));
        lua_settop(e->L, table);
    }
    trb_buffer_add_char(e->out, ']');
    return TRB_OK;
}

static trb_json_member *members_from(const encoder *e, size_t offset) {
    return (void *)(e->members->data + offset);
}

/* Members are sorted, so that equal values give equal bytes. */
static trb_status add_object(encoder *e, int table, size_t offset) {
    size_t count = (e->members->size - offset) / sizeof(trb_json_member);
    void *spare = trb_buffer_reserve(e->members, count * sizeof(trb_json_member));
    if (!spare) return TRB_OUT_OF_MEMORY(e->error);
    trb_json_sort_members(members_from(e, offset), count, spare);
    if (count == 0) trb_buffer_add_char(e->out, '{');
    for (size_t i = 0; i < count; i++) {
        trb_json_member member = members_from(e, offset)[i];
        if (!add_name(e->out, i > 0 ? ',' : '{', member.name))
            return refuse(e, "a key is not valid UTF-8");
        if (!member.value) {
            lua_pushlstring(e->L, member.name.data, member.name.size);
            lua_rawget(e->L, table);
        }
        TRB_TRY(add_step(e, member.value ? member.value : lua_gettop(e->L), member.name, 0));
        if (!member.value) lua_pop(e->L, 1);
    }
    trb_buffer_add_char(e->out, '}');
    e->members->size = offset;
    return TRB_OK;
}

/* Adds the members of the table on top to `e->members`, and counts its list positions. */
static trb_status survey(encoder *e, int table, size_t *length) {
    lua_State *L = e->L;
    size_t offset = e->members->size;
    int64_t elements = 0, highest = 0, position;
    int key = table + 1;
    lua_pushnil(L);
    while (lua_next(L, table)) {
        bool is_kept = false;
        if (lua_type(L, key) == LUA_TSTRING) {
            trb_json_member *member = (void *)trb_buffer_reserve(e->members, sizeof *member);
            if (!member) return TRB_OUT_OF_MEMORY(e->error);
            e->members->size += sizeof *member;
            is_kept = key < MOST_SLOTS;
            member->name.data = lua_tolstring(L, key, &member->name.size);
            member->value = is_kept ? key + 1 : 0;
        } else if (trb_lua_to_integer(L, key, &position) && position > 0) {
            elements++;
            highest = position > highest ? position : highest;
        } else {
            return refuse(e, "a key is neither a string nor a position in a list");
        }
        if (is_kept) {
            lua_pushvalue(L, key);
            key += 2;
            if ((key - table) % SLOTS_AT_A_TIME == 1) make_room(L);
        } else {
            lua_settop(L, key);
        }
    }
    if (e->members->size > offset && elements > 0)
        return refuse(e, "a table mixes string keys with list positions");
    if (elements != highest)
        return refuse(e, "a list is sparse: use string keys, or json.null in the gaps");
    *length = (size_t)elements;
    return TRB_OK;
}

/* Out of line, or every scalar would pay for its registers. */
__attribute__((noinline)) static trb_status add_table(encoder *e, int index) {
    lua_State *L = e->L;
    const void *address = lua_topointer(L, index);
    for (int depth = 0; depth < e->path.depth; depth++)
        if (e->tables[depth] == address) return refuse(e, "a table contains itself");
    if (e->path.depth == TRB_JSON_MAX_DEPTH)
        return refuse(e, "tables are nested deeper than 128 levels");
    e->tables[e->path.depth] = address;
    make_room(L);
    lua_pushvalue(L, index);
    trb_table_kind kind = trb_lua_table_kind(L);
    e->met_proxy = kind == TRB_LISTED_PROXY;
    if (kind != TRB_PLAIN_TABLE)
        return refuse(
            e, "a table shows its contents through __index, and has no __pairs to list them");

    int table = lua_gettop(L);
    size_t offset = e->members->size, length = 0;
    TRB_TRY(survey(e, table, &length));
    bool is_array = length > 0 || (e->members->size == offset && is_marked_as_array(L));
    TRB_TRY(is_array ? add_array(e, table, length) : add_object(e, table, offset));
    lua_settop(L, table - 1);
    return TRB_OK;
}

static trb_status add_number(encoder *e, int index) {
    if (TRB_LUA_HAS_INTEGERS && lua_isinteger(e->L, index)) {
        trb_buffer_add_integer(e->out, lua_tointeger(e->L, index));
        return TRB_OK;
    }
    double real = lua_tonumber(e->L, index);
    bool is_whole = !TRB_LUA_HAS_INTEGERS && fabs(real) < (double)TRB_EXACT_DOUBLE_LIMIT &&
                    real == (double)(int64_t)real && (real != 0 || !signbit(real));
    if (is_whole) trb_buffer_add_integer(e->out, (int64_t)real);
    else if (isfinite(real)) trb_json_add_double(e->out, real);
    else return refuse(e, "JSON has no NaN or infinity");
    return TRB_OK;
}

static trb_status add_text(encoder *e, int index) {
    trb_text text;
    text.data = lua_tolstring(e->L, index, &text.size);
    if (e->out->size + text.size > e->limit) return too_large(e);
    return add_string(e->out, text) ? TRB_OK : refuse(e, "a string is not valid UTF-8");
}

static trb_status add_other(encoder *e, int index) {
    lua_State *L = e->L;
    lua_pushvalue(L, index);
    const char *digits = luaL_testudata(L, -1, TRB_LUA_EXACT_NUMBER);
    if (digits) trb_buffer_add(e->out, (trb_text){digits, lua_rawlen(L, -1)});
    else if (lua_islightuserdata(L, -1) && !lua_touserdata(L, -1))
        trb_buffer_add_string(e->out, "null");
    else if (lua_islightuserdata(L, -1) && is_cjson_marker(L, "empty_array"))
        trb_buffer_add_string(e->out, "[]");
    else return refuse(e, lua_pushfstring(L, "a %s has no JSON form", luaL_typename(L, -1)));
    lua_pop(L, 1);
    return TRB_OK;
}

static inline trb_status add_value(encoder *e, int index) {
    if (e->out->size > e->limit) return too_large(e);
    TRB_TRY(trb_buffer_status(e->out, e->error));
    switch (lua_type(e->L, index)) {
    case LUA_TBOOLEAN:
        trb_buffer_add(e->out, lua_toboolean(e->L, index) ? TRB_TEXT("true") : TRB_TEXT("false"));
        return TRB_OK;
    case LUA_TNUMBER: return add_number(e, index);
    case LUA_TSTRING: return add_text(e, index);
    case LUA_TTABLE: return add_table(e, index);
    default: return add_other(e, index);
    }
}

trb_status trb_lua_encode_json(lua_State *L, int index, size_t limit, trb_buffer *out,
                               trb_error *error) {
    int top = lua_gettop(L);
    make_room(L);
    encoder e = {
        .L = L, .out = out, .limit = limit, .members = trb_lua_push_scratch(L), .error = error};
    lua_pushvalue(L, index);
    size_t start = out->size;
    trb_status status = add_value(&e, top + 2);
    if (status != TRB_OK && e.met_proxy) {
        lua_settop(L, top + 1);
        lua_pushvalue(L, index);
        out->size = start;
        e.path.depth = 0;
        e.members->size = 0;
        status =
            trb_lua_resolve_proxies(L, limit / 2) ? add_value(&e, lua_gettop(L)) : too_large(&e);
    }
    trb_lua_free_scratch(L, e.members);
    lua_settop(L, top);
    return status == TRB_OK ? trb_buffer_status(out, error) : status;
}
