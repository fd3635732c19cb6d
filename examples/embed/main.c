/* Links the core statically, and runs a script in a Lua state on each of several threads:
 *
 *     cc main.c -pthread $(pkg-config --cflags --libs tributary lua5.4) -o embed
 *     ./embed worker.lua snapshots.db
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <tributary.h>

enum { THREADS = 4 };

typedef struct {
    pthread_t thread;
    lua_State *state;
    const char *script;
    const char *path;
    bool failed;
} worker;

static bool open_state(worker *self) {
    lua_State *L = self->state = luaL_newstate();
    if (!L) return false;
    luaL_openlibs(L);
    lua_getglobal(L, "package");
    lua_getfield(L, -1, "preload");
    lua_pushcfunction(L, luaopen_tributary_core);
    lua_setfield(L, -2, "tributary.core");
    lua_pushcfunction(L, luaopen_tributary_sqlite_core);
    lua_setfield(L, -2, "tributary.sqlite.core");
    lua_pop(L, 2);
    /* Loading the core initializes libcurl, which before 7.84 must not race with another thread. */
    return luaL_dostring(L, "require 'tributary.core'") == 0;
}

static void *work(void *argument) {
    worker *self = argument;
    lua_State *L = self->state;
    self->failed = luaL_loadfile(L, self->script) != 0;
    if (!self->failed) {
        lua_pushstring(L, self->path);
        self->failed = lua_pcall(L, 1, 1, 0) != 0;
    }
    (void)fprintf(self->failed ? stderr : stdout, "%s\n", luaL_tolstring(L, -1, NULL));
    lua_close(L);
    return NULL;
}

int main(int count, char **arguments) {
    if (count != 3) {
        (void)fputs("usage: embed SCRIPT SQLITE_FILE\n", stderr);
        return 2;
    }
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.script = arguments[1], .path = arguments[2]};
        if (!open_state(&workers[i])) return 1;
    }
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0) return 1;

    bool failed = false;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        failed |= workers[i].failed;
    }
    return failed;
}
