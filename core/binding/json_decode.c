#include "binding/json_decode.h"

#include "binding/json_types.h"
#include "json/number.h"
#include "json/path.h"

typedef struct {
    lua_State *L;
    char *text;
    trb_json_reader reader;
    trb_json_path path;
    bool nearest;
    int array_type; /* the index of the metatable */
    /* Siblings tend to be alike, so a table starts with the size of the last one at its depth. */
    unsigned char last_members[TRB_JSON_MAX_DEPTH], last_elements[TRB_JSON_MAX_DEPTH];
} decoder;

enum { LARGEST_GUESS = 32, SLOTS_FOR_A_LEVEL = 6 };

static unsigned char guess_from(size_t count) {
    return count <= LARGEST_GUESS ? (unsigned char)count : 0;
}

/* Each of these pushes one value and returns NULL, or returns what is wrong. */
static const char *push_value(decoder *d);

static const char *push_string(decoder *d, trb_text *raw) {
    char *in_place = d->text + (raw->data - d->text);
    const char *problem =
        d->reader.was_plain ? NULL : trb_json_unescape(*raw, in_place, &raw->size);
    if (!problem) lua_pushlstring(d->L, raw->data, raw->size);
    return problem;
}

static void push_number(lua_State *L, trb_text digits, bool nearest) {
    int64_t integer;
    double real;
    if (trb_json_is_integer(digits)) {
        if (trb_json_to_integer(digits, &integer) && trb_lua_push_integer(L, integer)) return;
    } else if (trb_json_to_double(digits, &real)) {
        lua_pushnumber(L, real);
        return;
    }
    if (nearest) lua_pushnumber(L, trb_json_nearest_double(digits));
    else
        memcpy(trb_lua_push_object(L, digits.size, TRB_LUA_EXACT_NUMBER), digits.data, digits.size);
}

static const char *push_step(decoder *d, trb_text name, size_t position) {
    d->path.steps[d->path.depth].name = name;
    d->path.steps[d->path.depth++].position = position;
    const char *problem = push_value(d);
    if (!problem) d->path.depth--;
    return problem;
}

static const char *push_array(decoder *d) {
    size_t count = 0;
    luaL_checkstack(d->L, SLOTS_FOR_A_LEVEL, NULL);
    lua_createtable(d->L, d->last_elements[d->path.depth], 0);
    lua_pushvalue(d->L, d->array_type);
    lua_setmetatable(d->L, -2);
    while (trb_json_next_element(&d->reader)) {
        const char *problem = push_step(d, TRB_NO_TEXT, ++count);
        if (problem) return problem;
        lua_rawseti(d->L, -2, (int)count);
    }
    d->last_elements[d->path.depth] = guess_from(count);
    return d->reader.problem;
}

static const char *push_object(decoder *d) {
    size_t count = 0;
    luaL_checkstack(d->L, SLOTS_FOR_A_LEVEL, NULL);
    lua_createtable(d->L, 0, d->last_members[d->path.depth]);
    for (trb_text name; trb_json_next_member(&d->reader, &name); count++) {
        const char *problem = push_string(d, &name);
        if (!problem) problem = push_step(d, name, 0);
        if (problem) return problem;
        lua_rawset(d->L, -3);
    }
    d->last_members[d->path.depth] = guess_from(count);
    return d->reader.problem;
}

static const char *push_value(decoder *d) {
    trb_json_token token = trb_json_read(&d->reader);
    switch (token.kind) {
    case TRB_JSON_INVALID: return d->reader.problem;
    case TRB_JSON_NULL: lua_pushlightuserdata(d->L, NULL); break;
    case TRB_JSON_FALSE:
    case TRB_JSON_TRUE: lua_pushboolean(d->L, token.kind == TRB_JSON_TRUE); break;
    case TRB_JSON_NUMBER: push_number(d->L, token.raw, d->nearest); break;
    case TRB_JSON_STRING: return push_string(d, &token.raw);
    case TRB_JSON_ARRAY: return push_array(d);
    case TRB_JSON_OBJECT: return push_object(d);
    }
    return NULL;
}

trb_status trb_lua_decode_json(lua_State *L, trb_buffer *json, bool nearest, trb_error *error) {
    decoder d;
    d.L = L;
    d.nearest = nearest;
    d.text = json->data;
    d.reader = trb_json_open(trb_buffer_text(json));
    d.path.depth = 0;
    memset(d.last_members, 0, sizeof d.last_members);
    memset(d.last_elements, 0, sizeof d.last_elements);
    luaL_checkstack(L, SLOTS_FOR_A_LEVEL, NULL);
    luaL_getmetatable(L, TRB_LUA_ARRAY);
    d.array_type = lua_gettop(L);
    const char *problem = push_value(&d);
    lua_remove(L, d.array_type);
    if (!problem && !trb_json_close(&d.reader)) problem = d.reader.problem;
    return problem ? trb_json_path_fail(&d.path, TRB_FORMAT, problem, error) : TRB_OK;
}
