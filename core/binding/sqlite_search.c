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

/* The term on top of the stack. */
static void read_term(lua_State *L, trb_search_term *term) {
    int table = lua_gettop(L);
    term->name = trb_lua_text_field(L, table, "name");
    term->range = trb_index_range_of_all();
    luaL_argcheck(L, term->name.data, SEARCH, "a term has no name");
    for (size_t comparison = 0; comparison < TRB_COUNT(comparisons); comparison++) {
        lua_getfield(L, table, comparisons[comparison]);
        if (!lua_isnil(L, -1)) {
            trb_index_value value = read_value(L);
            trb_index_range_compare(&term->range, (trb_comparison)comparison, &value);
        }
        lua_pop(L, 1);
    }
}

void trb_lua_read_search(lua_State *L, trb_search *search) {
    const trb_lua_key *type = luaL_checkudata(L, TYPE, TRB_LUA_STREAM_KEY);
    trb_text last = trb_lua_optional_text(L, LAST);
    search->type = &type->key.stream;
    search->descending = trb_lua_flag_field(L, SEARCH, "descending");
    lua_getfield(L, SEARCH, "terms");
    search->count = lua_rawlen(L, -1);
    luaL_argcheck(L, search->count <= TRB_MAX_INDEXES, SEARCH, "too many terms");
    for (size_t term = 0; term < search->count; term++) {
        lua_rawgeti(L, -1, (int)term + 1);
        read_term(L, &search->terms[term]);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    if (search->count == 0)
        search->terms[search->count++] =
            (trb_search_term){TRB_INDEX_OF_ALL, trb_index_range_of_all()};
    if (last.data)
        trb_index_range_after(&search->terms[0].range, trb_index_key_from(last),
                              search->descending);
}

void trb_lua_push_search_step(lua_State *L, const trb_search_step *step) {
    lua_createtable(L, 0, 3);
    trb_lua_set_integer(L, "found", step->found);
    if (step->last.size > 0)
        trb_lua_set_text(L, "last", (trb_text){(const char *)step->last.bytes, step->last.size});
}
