/* Signals, for the `tributary` command alone: the library never touches its host's handlers. */
#include <signal.h>

#include "binding/module.h"

static volatile sig_atomic_t has_interrupt;
static lua_State *volatile interruptible_thread;

static void raise_interrupt(lua_State *L, lua_Debug *where) {
    (void)where;
    lua_sethook(L, NULL, 0, 0);
    lua_pushliteral(L, "interrupted!");
    lua_error(L);
}

/* Setting a hook is the one thing that Lua allows a signal handler. */
static void on_interrupt(int number) {
    (void)number;
    has_interrupt = 1;
    lua_State *L = interruptible_thread;
    if (L) lua_sethook(L, raise_interrupt, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

/* A child process would inherit SIG_IGN, but does not inherit a handler. */
static void on_broken_pipe(int number) { (void)number; }

static void handle(int number, void (*handler)(int), int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

/* From now on Ctrl-C is only noted, and a write to a closed pipe fails. A second Ctrl-C kills. */
static int catch_signals(lua_State *L) {
    (void)L;
    handle(SIGINT, on_interrupt, (int)SA_RESETHAND);
    handle(SIGPIPE, on_broken_pipe, SA_RESTART);
    return 0;
}

static int is_interrupted(lua_State *L) {
    lua_pushboolean(L, has_interrupt);
    return 1;
}

/* (fn) -> as pcall, with one result. Ctrl-C raises inside fn, and never after it has ended. */
static int interruptible(lua_State *L) {
    lua_settop(L, 1);
    interruptible_thread = L;
    int status = lua_pcall(L, 0, 1, 0);
    interruptible_thread = NULL;
    if (has_interrupt) lua_sethook(L, NULL, 0, 0);
    lua_pushboolean(L, status == 0);
    lua_insert(L, 1);
    return 2;
}

void trb_lua_open_signals(lua_State *L) {
    static const luaL_Reg functions[] = {{"catch_signals", catch_signals},
                                         {"is_interrupted", is_interrupted},
                                         {"interruptible", interruptible},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
