/* The half of support/undo.lua that runs before every change: it lists the fields of a graph of
 * tables. They gather on the stack, and then become the upvalues of a closure. That is one
 * allocation and one copy for a hundred fields, where a table would take two calls for each. */
#include "binding/module.h"
#include "binding/values.h"

enum { ROOT = 1, SHOWN, SCRATCH, CHUNKS, WAITING, SOURCE, KEY };
enum { CHUNK_VALUES = 200, SPARE_SLOTS = 8, FIRST_SEEN_SLOTS = 64 };

typedef struct {
    lua_State *L;
    int chunks, waiting, gathered; /* how many of each */
    trb_buffer *scratch;
    const void **seen; /* an open hash of the tables' addresses, at the end of `scratch` */
    size_t seen_slots, seen_count;
} walk;

static const void **slot_of(const walk *w, const void *address) {
    size_t slot = (size_t)((uintptr_t)address * UINT64_C(0x9E3779B97F4A7C15) >> 32);
    for (;; slot++) {
        const void **found = &w->seen[slot & (w->seen_slots - 1)];
        if (!*found || *found == address) return found;
    }
}

static bool grow_seen(walk *w) {
    size_t old_slots = w->seen_slots;
    w->seen_slots = old_slots > 0 ? 4 * old_slots : FIRST_SEEN_SLOTS;
    size_t bytes = w->seen_slots * sizeof *w->seen;
    void *room = trb_buffer_reserve(w->scratch, bytes);
    if (!room) return false;
    w->scratch->size += bytes;
    w->seen = memset(room, 0, bytes);
    for (const void **old = w->seen - old_slots; old < w->seen; old++)
        if (*old) *slot_of(w, *old) = *old;
    return true;
}

/* Queues the value on top, if it is a table that has not been met. */
static inline void meet(walk *w) {
    if (lua_type(w->L, -1) != LUA_TTABLE) return;
    if (2 * w->seen_count >= w->seen_slots && !grow_seen(w)) {
        luaL_error(w->L, "not enough memory");
        return;
    }
    const void *address = lua_topointer(w->L, -1), **slot = slot_of(w, address);
    if (*slot) return;
    *slot = address;
    w->seen_count++;
    lua_pushvalue(w->L, -1);
    lua_rawseti(w->L, WAITING, ++w->waiting);
}

static int give_upvalues(lua_State *L) {
    int count = 0;
    luaL_checkstack(L, CHUNK_VALUES, NULL);
    while (!lua_isnone(L, lua_upvalueindex(count + 1))) lua_pushvalue(L, lua_upvalueindex(++count));
    return count;
}

static void make_chunk(walk *w) {
    lua_pushcclosure(w->L, give_upvalues, w->gathered);
    lua_rawseti(w->L, CHUNKS, ++w->chunks);
    w->gathered = 0;
}

/* Keeps the key and the value on top, and pushes that key again. */
static inline void gather(walk *w) {
    lua_pushvalue(w->L, -2);
    w->gathered += 2;
    if (w->gathered < CHUNK_VALUES) return;
    lua_replace(w->L, KEY);
    make_chunk(w);
    lua_pushvalue(w->L, KEY);
}

static void list_next_table(walk *w) {
    lua_State *L = w->L;
    lua_pushnil(L);
    lua_rawgeti(L, WAITING, w->waiting--);
    if (luaL_getmetafield(L, -1, "__pairs")) {
        lua_pop(L, 1);
        lua_pushvalue(L, SHOWN);
        lua_pushvalue(L, -2);
        lua_call(L, 1, 1);
    } else {
        lua_pushvalue(L, -1);
    }
    lua_replace(L, SOURCE);
    luaL_checktype(L, SOURCE, LUA_TTABLE);
    for (gather(w); lua_next(L, SOURCE); gather(w)) meet(w);
}

/* (root, a function that copies what __pairs shows) -> a list of functions. Called in turn, they
 * return pairs: nil and a table, and then a key and a value for each of its fields. */
static int list_fields(lua_State *L) {
    lua_settop(L, SHOWN);
    luaL_checkstack(L, KEY + CHUNK_VALUES + SPARE_SLOTS, NULL);
    walk w = {.L = L, .scratch = trb_lua_push_scratch(L)};
    lua_newtable(L);
    lua_newtable(L);
    lua_pushvalue(L, ROOT);
    meet(&w);
    lua_settop(L, KEY);
    while (w.waiting > 0) list_next_table(&w);
    make_chunk(&w);
    trb_lua_free_scratch(L, w.scratch);
    lua_settop(L, CHUNKS);
    return 1;
}

void trb_lua_open_undo(lua_State *L) {
    lua_pushcfunction(L, list_fields);
    lua_setfield(L, -2, "list_fields");
}
