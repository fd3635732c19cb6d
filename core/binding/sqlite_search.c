#include "binding/sqlite_search.h"

#include "binding/keys.h"

enum { TYPE = 3, SEARCH, LAST };

static const char *const comparisons[] = {[TRB_EQUAL] = "equal",
                                          [TRB_ABOVE] = "above",
                                          [TRB_AT_LEAST] = "at_least",
                                          [TRB_BELOW] = "below",
                                          [TRB_AT_MOST] = "at_most"};

/* The value on top of the stack. */
static trb_index_value read_value(lua_State *L) {
    if (lua_isboolean(L, -1))
        return (trb_index_value){.kind = TRB_INDEX_BOOLEAN, .number = lua_toboolean(L, -1)};
    if (lua_type(L, -1) == LUA_TNUMBER)
        return (trb_index_value){.kind = TRB_INDEX_NUMBER, .number = lua_tonumber(L, -1)};
    trb_text text = trb_lua_check_text(L, -1);
    trb_index_value value = {.kind = TRB_INDEX_STRING, .size = text.size};
    luaL_argcheck(L, text.size <= sizeof value.text, SEARCH, "a value is too long");
    memcpy(value.text, text.data, text.size);
    return value;
}

/* The condition on top of the stack. */
static void read_condition(lua_State *L, trb_search_condition *condition) {
    int table = lua_gettop(L);
    condition->name = trb_lua_text_field(L, table, "name");
    condition->range = trb_index_range_of_all();
    luaL_argcheck(L, condition->name.data, SEARCH, "a condition has no name");
    for (size_t comparison = 0; comparison < TRB_COUNT(comparisons); comparison++) {
        lua_getfield(L, table, comparisons[comparison]);
        if (!lua_isnil(L, -1)) {
            trb_index_value value = read_value(L);
            trb_index_range_compare(&condition->range, (trb_comparison)comparison, &value);
        }
        lua_pop(L, 1);
    }
}

void trb_lua_read_search(lua_State *L, trb_search *search) {
    const trb_lua_key *type = luaL_checkudata(L, TYPE, TRB_LUA_STREAM_KEY);
    trb_text last = trb_lua_optional_text(L, LAST);
    search->type = &type->key.stream;
    search->descending = trb_lua_flag_field(L, SEARCH, "descending");
    lua_getfield(L, SEARCH, "conditions");
    search->count = lua_rawlen(L, -1);
    luaL_argcheck(L, search->count <= TRB_MAX_INDEXES, SEARCH, "too many conditions");
    for (size_t condition = 0; condition < search->count; condition++) {
        lua_rawgeti(L, -1, (int)condition + 1);
        read_condition(L, &search->conditions[condition]);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    if (search->count == 0)
        search->conditions[search->count++] =
            (trb_search_condition){TRB_INDEX_OF_ALL, trb_index_range_of_all()};
    if (last.data)
        trb_index_range_after(&search->conditions[0].range, trb_index_key_from(last),
                              search->descending);
}

void trb_lua_push_search_step(lua_State *L, const trb_search_step *step) {
    lua_createtable(L, 0, 3);
    trb_lua_set_integer(L, "found", step->found);
    if (step->last.size > 0)
        trb_lua_set_text(L, "last", (trb_text){(const char *)step->last.bytes, step->last.size});
}
