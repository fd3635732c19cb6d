/* What the fuzz targets share. Besides the sanitizers, each holds its parser to a property. */
#ifndef SPEC_FUZZ_H
#define SPEC_FUZZ_H

#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/buffer.h"
#include "tributary.h"

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) abort();                                                                 \
    } while (0)

/* The body of a target, which gets its bytes as `input`. */
#define FUZZ_TARGET                                                                                \
    static void fuzz(trb_text input);                                                              \
    int LLVMFuzzerTestOneInput(const char *data, size_t size) {                                    \
        fuzz((trb_text){data, size});                                                              \
        return 0;                                                                                  \
    }                                                                                              \
    static void fuzz(trb_text input)

/* For a parser that builds Lua values: runs `script` with the core and the input. */
static inline void fuzz_in_lua(const char *script, trb_text input) {
    static lua_State *L;
    if (!L) {
        L = luaL_newstate();
        luaL_openlibs(L);
        REQUIRE(luaL_loadstring(L, script) == LUA_OK);
        luaL_requiref(L, "tributary.core", luaopen_tributary_core, 0);
    }
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 2);
    lua_pushlstring(L, input.data, input.size);
    if (lua_pcall(L, 2, 0, 0) == LUA_OK) return;
    (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
    abort();
}

#endif
