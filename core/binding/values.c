#include "binding/values.h"

#include <math.h>

#include "json/number.h"

#define SCRATCH "tributary.scratch"
#define FAILURE "tributary.failure"

static trb_text to_text(lua_State *L, int index) {
    trb_text text = TRB_NO_TEXT;
    if (lua_type(L, index) == LUA_TSTRING) text.data = lua_tolstring(L, index, &text.size);
    return text;
}

trb_text trb_lua_check_text(lua_State *L, int index) {
    luaL_checktype(L, index, LUA_TSTRING);
    return to_text(L, index);
}

trb_text trb_lua_optional_text(lua_State *L, int index) {
    return lua_isnoneornil(L, index) ? TRB_NO_TEXT : trb_lua_check_text(L, index);
}

trb_text trb_lua_text_field(lua_State *L, int index, const char *name) {
    lua_getfield(L, index, name);
    trb_text text = to_text(L, -1);
    lua_pop(L, 1);
    return text;
}

bool trb_lua_flag_field(lua_State *L, int index, const char *name) {
    lua_getfield(L, index, name);
    bool flag = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return flag;
}

double trb_lua_number_field(lua_State *L, int index, const char *name, double otherwise) {
    lua_getfield(L, index, name);
    double number = lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : otherwise;
    lua_pop(L, 1);
    return number;
}

void *trb_lua_object_field(lua_State *L, int index, const char *name, const char *type) {
    lua_getfield(L, index, name);
    void *object = luaL_testudata(L, -1, type);
    lua_pop(L, 1);
    return object;
}

void trb_lua_set_text(lua_State *L, const char *name, trb_text value) {
    if (!value.data) return;
    lua_pushlstring(L, value.data, value.size);
    lua_setfield(L, -2, name);
}

void trb_lua_set_number(lua_State *L, const char *name, double value) {
    lua_pushnumber(L, value);
    lua_setfield(L, -2, name);
}

void trb_lua_set_integer(lua_State *L, const char *name, int64_t value) {
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, name);
}

bool trb_lua_to_integer(lua_State *L, int index, int64_t *value) {
    if (lua_isinteger(L, index)) {
        *value = lua_tointeger(L, index);
        return true;
    }
    double number = lua_type(L, index) == LUA_TNUMBER ? lua_tonumber(L, index) : NAN;
    if (number != floor(number) || fabs(number) >= (double)TRB_EXACT_DOUBLE_LIMIT) return false;
    *value = (int64_t)number;
    return true;
}

bool trb_lua_push_integer(lua_State *L, int64_t value) {
    bool exact =
        TRB_LUA_HAS_INTEGERS || (value < TRB_EXACT_DOUBLE_LIMIT && value > -TRB_EXACT_DOUBLE_LIMIT);
    if (exact) lua_pushinteger(L, (lua_Integer)value);
    return exact;
}

trb_text *trb_lua_push_texts(lua_State *L, int index, size_t *count) {
    luaL_checktype(L, index, LUA_TTABLE);
    *count = lua_rawlen(L, index);
    trb_text *texts = lua_newuserdatauv(L, *count * sizeof *texts, 0);
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        texts[i] = to_text(L, -1);
        luaL_argcheck(L, texts[i].data, index, "list of strings expected");
        lua_pop(L, 1);
    }
    return texts;
}

void *trb_lua_push_object(lua_State *L, size_t size, const char *type) {
    void *object = memset(lua_newuserdatauv(L, size, 0), 0, size);
    luaL_setmetatable(L, type);
    return object;
}

void trb_lua_define_type(lua_State *L, const char *type, const luaL_Reg *functions) {
    luaL_newmetatable(L, type);
    trb_lua_set_text(L, "__name", trb_text_of(type));
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    luaL_setfuncs(L, functions, 0);
    lua_pop(L, 1);
}

typedef struct {
    trb_buffer buffer; /* first, so that it has the userdata's address */
    bool is_spare;
} scratch;

static int finalize_scratch(lua_State *L) {
    trb_buffer_free(luaL_checkudata(L, 1, SCRATCH));
    return 0;
}

/* Each module that uses a shared type defines it when it is first needed. */
static void push_shared_type(lua_State *L, const char *type, const luaL_Reg *functions) {
    luaL_getmetatable(L, type);
    if (!lua_isnil(L, -1)) return;
    lua_pop(L, 1);
    lua_newtable(L);
    trb_lua_set_text(L, "__name", trb_text_of(type));
    luaL_setfuncs(L, functions, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, type);
}

/* The collector deals with all of a cycle's finalizers in one step that it cannot divide, so a
 * request should leave few. Freed buffers wait for their next use in their metatable's list. */
trb_buffer *trb_lua_push_scratch(lua_State *L) {
    static const luaL_Reg functions[] = {{"__gc", finalize_scratch}, {NULL, NULL}};
    push_shared_type(L, SCRATCH, functions);
    int spares = (int)lua_rawlen(L, -1);
    if (spares > 0) {
        lua_rawgeti(L, -1, spares);
        lua_pushnil(L);
        lua_rawseti(L, -3, spares);
    } else {
        *(scratch *)lua_newuserdatauv(L, sizeof(scratch), 0) = (scratch){0};
        lua_pushvalue(L, -2);
        lua_setmetatable(L, -2);
    }
    lua_replace(L, -2);
    scratch *pushed = lua_touserdata(L, -1);
    pushed->is_spare = false;
    return &pushed->buffer;
}

static void make_spare(lua_State *L, int index) {
    scratch *used = lua_touserdata(L, index);
    if (used->is_spare) return;
    trb_buffer_free(&used->buffer);
    used->is_spare = true;
    luaL_checkstack(L, 2, NULL);
    lua_getmetatable(L, index);
    lua_pushvalue(L, index);
    lua_rawseti(L, -2, (int)lua_rawlen(L, -2) + 1);
    lua_pop(L, 1);
}

void trb_lua_free_scratch(lua_State *L, const trb_buffer *buffer) {
    int index = lua_gettop(L);
    while (index > 0 && lua_touserdata(L, index) != buffer) index--;
    if (index > 0) make_spare(L, index);
}

void trb_lua_free_all_scratch(lua_State *L, int first) {
    luaL_checkstack(L, 2, NULL);
    for (int index = lua_gettop(L); index >= first; index--)
        if (luaL_testudata(L, index, SCRATCH)) make_spare(L, index);
}

int trb_lua_return_buffer(lua_State *L, trb_buffer *buffer) {
    if (buffer->failed) return luaL_error(L, "not enough memory");
    lua_pushlstring(L, trb_buffer_text(buffer).data, buffer->size);
    trb_lua_free_scratch(L, buffer);
    return 1;
}

static int failure_to_string(lua_State *L) {
    lua_getfield(L, 1, "message");
    return 1;
}

static int failure_concat(lua_State *L) {
    for (int side = 1; side <= 2; side++) {
        if (lua_istable(L, side)) lua_getfield(L, side, "message");
        else lua_pushvalue(L, side);
    }
    lua_concat(L, 2);
    return 1;
}

void trb_lua_push_failure_type(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"__tostring", failure_to_string}, {"__concat", failure_concat}, {NULL, NULL}};
    push_shared_type(L, FAILURE, functions);
}

int trb_lua_fail(lua_State *L, const trb_error *error) {
    const char *code = trb_status_names[error->code];
    trb_lua_free_all_scratch(L, 1);
    luaL_checkstack(L, 6, NULL);
    lua_pushnil(L);
    lua_pushfstring(L, "%s: %s", code, error->message);
    lua_createtable(L, 0, 2);
    trb_lua_set_text(L, "code", trb_text_of(code));
    trb_lua_set_text(L, "reason", trb_text_of(error->reason));
    lua_pushvalue(L, -2);
    lua_setfield(L, -2, "message");
    trb_lua_push_failure_type(L);
    lua_setmetatable(L, -2);
    return 3;
}
