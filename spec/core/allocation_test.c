/* Runs a script through the binding again and again, failing each allocation in turn: the core's,
 * then Lua's, then SQLite's. A run gives the right answer or says that memory was short, and leaves
 * nothing allocated. */
#include <lauxlib.h>
#include <lualib.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness.h"
#include "tributary.h"

typedef enum { NOBODY, CORE, LUA, SQLITE } allocator;

static allocator victim;
static long countdown;
static long blocks;
static bool secret_was_freed;

/* Lua tries again after a collection, so for it memory stays short. */
static bool refuses(allocator who) {
    if (who != victim) return false;
    countdown--;
    return countdown == 0 || (countdown < 0 && who == LUA);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);
size_t malloc_usable_size(void *block);

void *__wrap_realloc(void *block, size_t size) {
    if (refuses(CORE)) return NULL;
    blocks += !block;
    size_t kept = malloc_usable_size(block);
    char *grown = __real_realloc(block, size);
    /* Fresh memory may hold the script's own text, secrets and all. */
    if (malloc_usable_size(grown) > kept) memset(grown + kept, 0, malloc_usable_size(grown) - kept);
    return grown;
}

void *__wrap_malloc(size_t size) { return __wrap_realloc(NULL, size); }

void *__wrap_calloc(size_t count, size_t size) { return __wrap_malloc(count * size); }

void __wrap_free(void *block) {
    if (!block) return;
    trb_text contents = {block, malloc_usable_size(block)};
    secret_was_freed |= trb_text_find_folded(contents, TRB_TEXT("top-secret")) ||
                        trb_text_find_folded(contents, TRB_TEXT("dG9wLXNlY3JldCEh"));
    blocks--;
    __real_free(block);
}

static void *allocate_for_lua(void *context, void *block, size_t old_size, size_t size) {
    (void)context;
    if (size > 0)
        return (!block || size > old_size) && refuses(LUA) ? NULL : __real_realloc(block, size);
    __real_free(block);
    return NULL;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static sqlite3_mem_methods sqlite_memory;

static void *allocate_for_sqlite(int size) {
    return refuses(SQLITE) ? NULL : sqlite_memory.xMalloc(size);
}

/* Says whether the failure was reached. */
static bool run(allocator who, long position) {
#if LUA_VERSION_NUM >= 505
    lua_State *L = lua_newstate(allocate_for_lua, NULL, 0);
#else
    lua_State *L = lua_newstate(allocate_for_lua, NULL);
#endif
    luaL_openlibs(L);
    assert_int_equal(luaL_loadfile(L, "spec/core/allocation_script.lua"), LUA_OK);
    lua_pushcfunction(L, luaopen_tributary_core);
    lua_pushcfunction(L, luaopen_tributary_sqlite_core);
    victim = who;
    countdown = position;
    int result = lua_pcall(L, 2, 0, 0);
    victim = NOBODY;
    bool reached = countdown <= 0;
    if (result != LUA_OK && (!reached || !strstr(lua_tostring(L, -1), "memory")))
        fail_msg("at allocation %ld: %s", position, lua_tostring(L, -1));
    lua_close(L);
    assert_int_equal(blocks, 0);
    assert_int_equal(sqlite3_memory_used(), 0);
    assert_false(secret_was_freed);
    return reached;
}

static void fail_each_allocation(allocator who) {
    long position = 1;
    while (run(who, position)) position++;
    assert_true(position > 50);
}

TEST(survives_each_failed_allocation_of_the_core) { fail_each_allocation(CORE); }

TEST(survives_each_failed_allocation_of_lua) { fail_each_allocation(LUA); }

TEST(survives_each_failed_allocation_of_sqlite) { fail_each_allocation(SQLITE); }

int main(void) {
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_memory);
    sqlite3_mem_methods failing = sqlite_memory;
    failing.xMalloc = allocate_for_sqlite;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &failing);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(survives_each_failed_allocation_of_the_core),
        cmocka_unit_test(survives_each_failed_allocation_of_lua),
        cmocka_unit_test(survives_each_failed_allocation_of_sqlite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
