#include "binding/json_decode.h"

#include "binding/json_types.h"
#include "json/number.h"
#include "json/path.h"

typedef struct {
    lua_State *L;
    char *text;
    trb_json_reader reader;
    trb_json_path path;
} decoder;

/* Each of these pushes one value and returns NULL, or returns what is wrong. */
static const char *push_value(decoder *d);

static const char *push_string(decoder *d, trb_text *raw) {
    const char *problem = trb_json_unescape(*raw, d->text + (raw->data - d->text), &raw->size);
    if (!problem) lua_pushlstring(d->L, raw->data, raw->size);
    return problem;
}

static void push_number(lua_State *L, trb_text digits) {
    int64_t integer;
    double real;
    if (trb_json_is_integer(digits)) {
        if (trb_json_to_integer(digits, &integer) && trb_lua_push_integer(L, integer)) return;
    } else if (trb_json_to_double(digits, &real)) {
        lua_pushnumber(L, real);
        return;
    }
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
    lua_newtable(d->L);
    luaL_setmetatable(d->L, TRB_LUA_ARRAY);
    for (size_t position = 1; trb_json_next_element(&d->reader); position++) {
        const char *problem = push_step(d, TRB_NO_TEXT, position);
        if (problem) return problem;
        lua_rawseti(d->L, -2, (int)position);
    }
    return d->reader.problem;
}

static const char *push_object(decoder *d) {
    lua_newtable(d->L);
    for (trb_text name; trb_json_next_member(&d->reader, &name);) {
        const char *problem = push_string(d, &name);
        if (!problem) problem = push_step(d, name, 0);
        if (problem) return problem;
        lua_rawset(d->L, -3);
    }
    return d->reader.problem;
}

static const char *push_value(decoder *d) {
    trb_json_token token = trb_json_read(&d->reader);
    luaL_checkstack(d->L, 4, NULL);
    switch (token.kind) {
    case TRB_JSON_INVALID: return d->reader.problem;
    case TRB_JSON_NULL: lua_pushlightuserdata(d->L, NULL); break;
    case TRB_JSON_FALSE:
    case TRB_JSON_TRUE: lua_pushboolean(d->L, token.kind == TRB_JSON_TRUE); break;
    case TRB_JSON_NUMBER: push_number(d->L, token.raw); break;
    case TRB_JSON_STRING: return push_string(d, &token.raw);
    case TRB_JSON_ARRAY: return push_array(d);
    case TRB_JSON_OBJECT: return push_object(d);
    }
    return NULL;
}

trb_status trb_lua_decode_json(lua_State *L, trb_buffer *json, trb_error *error) {
    decoder d;
    d.L = L;
    d.text = json->data;
    d.reader = trb_json_open(trb_buffer_text(json));
    d.path.depth = 0;
    const char *problem = push_value(&d);
    if (!problem && !trb_json_close(&d.reader)) problem = d.reader.problem;
    return problem ? trb_json_path_fail(&d.path, TRB_FORMAT, problem, error) : TRB_OK;
}
