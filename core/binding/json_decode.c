#include "binding/json_decode.h"

#include "binding/json_types.h"
#include "json/fixed.h"
#include "json/number.h"
#include "json/path.h"
#include "json/scan.h"

/* Names and short strings repeat, and copying one from a slot of the stack takes a third of the
 * time that Lua needs to look it up. A small text would not repay setting up the slots. */
enum { RECENT_BITS = 6, RECENT_STRINGS = 1 << RECENT_BITS, SMALLEST_TEXT_TO_REMEMBER = 1024 };

typedef struct {
    trb_json_words words;
    size_t size; /* 0 while the slot is empty */
} recent_string;

typedef struct {
    lua_State *L;
    const char *text;
    char *room;
    trb_json_reader reader;
    trb_json_path path;
    bool nearest;
    int array_type;   /* the index of the metatable */
    int first_recent; /* the index of the first slot, or 0 */
    recent_string recent[RECENT_STRINGS];
    /* Siblings tend to be alike, so a table starts with the size of the last one at its depth. */
    unsigned char last_members[TRB_JSON_MAX_DEPTH], last_elements[TRB_JSON_MAX_DEPTH];
} decoder;

enum { FIRST_GUESS = 4, LARGEST_GUESS = 32, SLOTS_FOR_A_LEVEL = 6 };

static unsigned char guess_from(size_t count) {
    return count <= LARGEST_GUESS ? (unsigned char)count : 0;
}

/* Each of these pushes one value and returns NULL, or returns what is wrong. */
static inline const char *push_value(decoder *d);

static inline void push_short(decoder *d, trb_text text) {
    trb_json_words words = trb_json_words_of(text);
    uint64_t hash = (words.head + words.tail * 2) * UINT64_C(0x9E3779B97F4A7C15);
    int slot = (int)(hash >> (64 - RECENT_BITS));
    recent_string *recent = &d->recent[slot];
    if (recent->size != text.size || recent->words.head != words.head ||
        recent->words.tail != words.tail) {
        *recent = (recent_string){words, text.size};
        lua_pushlstring(d->L, text.data, text.size);
        lua_replace(d->L, d->first_recent + slot);
    }
    lua_pushvalue(d->L, d->first_recent + slot);
}

static inline const char *push_string(decoder *d, trb_text *raw) {
    if (!d->reader.was_plain) {
        char *out = d->room + (raw->data - d->text);
        const char *problem = trb_json_unescape(*raw, out, &raw->size);
        if (problem) return problem;
        raw->data = out;
    }
    if (d->first_recent && raw->size > 0 && raw->size <= TRB_JSON_SHORT) push_short(d, *raw);
    else lua_pushlstring(d->L, raw->data, raw->size);
    return NULL;
}

static void push_any_number(lua_State *L, trb_text digits, bool nearest) {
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

static inline void push_number(decoder *d, trb_text raw) {
    const trb_json_reader *reader = &d->reader;
    double real;
    if (reader->decimals == 0 && reader->digits < TRB_EXACT_DOUBLE_LIMIT && raw.data[0] != '-')
        lua_pushinteger(d->L, (lua_Integer)reader->digits);
    else if (reader->decimals > 0 && trb_fixed_read(raw, reader->digits, reader->decimals, &real))
        lua_pushnumber(d->L, real);
    else push_any_number(d->L, raw, d->nearest);
}

static inline const char *push_step(decoder *d, trb_text name, size_t position) {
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

__attribute__((always_inline)) static inline const char *push_value(decoder *d) {
    trb_json_token token = trb_json_read(&d->reader);
    switch (token.kind) {
    case TRB_JSON_INVALID: return d->reader.problem;
    case TRB_JSON_NULL: lua_pushlightuserdata(d->L, NULL); break;
    case TRB_JSON_FALSE:
    case TRB_JSON_TRUE: lua_pushboolean(d->L, token.kind == TRB_JSON_TRUE); break;
    case TRB_JSON_NUMBER: push_number(d, token.raw); break;
    case TRB_JSON_STRING: return push_string(d, &token.raw);
    case TRB_JSON_ARRAY: return push_array(d);
    case TRB_JSON_OBJECT: return push_object(d);
    }
    return NULL;
}

trb_status trb_lua_decode_json(lua_State *L, trb_text json, char *room, bool nearest,
                               trb_error *error) {
    decoder d;
    d.L = L;
    d.nearest = nearest;
    d.text = json.data;
    d.room = room;
    d.reader = trb_json_open(json);
    d.path.depth = 0;
    memset(d.last_members, FIRST_GUESS, sizeof d.last_members);
    memset(d.last_elements, FIRST_GUESS, sizeof d.last_elements);
    int slots = json.size < SMALLEST_TEXT_TO_REMEMBER ? 0 : RECENT_STRINGS;
    memset(d.recent, 0, (size_t)slots * sizeof *d.recent);
    luaL_checkstack(L, slots + SLOTS_FOR_A_LEVEL, NULL);
    luaL_getmetatable(L, TRB_LUA_ARRAY);
    d.array_type = lua_gettop(L);
    d.first_recent = slots > 0 ? d.array_type + 1 : 0;
    lua_settop(L, d.array_type + slots);
    const char *problem = push_value(&d);
    lua_insert(L, d.array_type);
    lua_settop(L, d.array_type);
    if (!problem && !trb_json_close(&d.reader)) problem = d.reader.problem;
    return problem ? trb_json_path_fail(&d.path, TRB_FORMAT, problem, error) : TRB_OK;
}
