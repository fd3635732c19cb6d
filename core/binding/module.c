/* tributary.core: the entry point, and the few things that Lua cannot ask the system itself. */
#include "binding/module.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <unistd.h>

#include "binding/values.h"
#include "cosmos/operation.h"
#include "cosmos/retry.h"
#include "support/clock.h"
#include "support/utf8.h"
#include "support/version.h"
#include "tributary.h"

static int now(lua_State *L) {
    lua_pushnumber(L, trb_clock_monotonic());
    return 1;
}

static int sleep_for(lua_State *L) {
    trb_clock_sleep(luaL_checknumber(L, 1));
    return 0;
}

static int is_yieldable(lua_State *L) {
    lua_pushboolean(L, lua_isyieldable(L));
    return 1;
}

static int is_blank(lua_State *L) {
    lua_pushboolean(L, trb_utf8_is_blank(trb_lua_check_text(L, 1)));
    return 1;
}

static int is_utf8(lua_State *L) {
    lua_pushboolean(L, trb_utf8_is_valid(trb_lua_check_text(L, 1)));
    return 1;
}

static int is_whole(lua_State *L) {
    int64_t value;
    lua_pushboolean(L, trb_lua_to_integer(L, 1, &value));
    return 1;
}

static int printable(lua_State *L) {
    trb_text text = trb_lua_check_text(L, 1);
    char *copy = memcpy(lua_newuserdatauv(L, text.size, 0), text.data, text.size);
    trb_utf8_make_printable(copy, text.size);
    lua_pushlstring(L, copy, text.size);
    return 1;
}

/* () -> a factor from 0.5 to 1 */
static int jitter(lua_State *L) {
    lua_pushnumber(L, trb_backoff(&(trb_retry_policy){.base_delay = 1, .max_delay = 1}, 0,
                                  trb_clock_monotonic()));
    return 1;
}

/* () -> 12 characters that nobody else will draw, in a forked child either */
static int random_id(lua_State *L) {
    unsigned char bytes[9], text[sizeof bytes / 3 * 4 + 1];
    if (RAND_bytes(bytes, sizeof bytes) != 1)
        return luaL_error(L, "the system gave no random bytes");
    lua_pushlstring(L, (char *)text, (size_t)EVP_EncodeBlock(text, bytes, sizeof bytes));
    return 1;
}

static int process_id(lua_State *L) {
    lua_pushinteger(L, getpid());
    return 1;
}

/* (fn, ...) -> what it returns. Nothing can yield across this call. */
static int without_yield(lua_State *L) {
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

int luaopen_tributary_core(lua_State *L) {
    static const luaL_Reg functions[] = {{"now", now},
                                         {"sleep", sleep_for},
                                         {"is_yieldable", is_yieldable},
                                         {"is_blank", is_blank},
                                         {"is_utf8", is_utf8},
                                         {"is_whole", is_whole},
                                         {"printable", printable},
                                         {"jitter", jitter},
                                         {"random_id", random_id},
                                         {"process_id", process_id},
                                         {"without_yield", without_yield},
                                         {NULL, NULL}};
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    trb_lua_set_text(L, "version", TRB_TEXT(TRB_VERSION));
    trb_lua_set_integer(L, "max_partition_key_bytes", TRB_MAX_PARTITION_KEY_BYTES);
    trb_lua_push_failure_type(L);
    lua_setfield(L, -2, "Failure");

    trb_lua_open_keys(L);
    trb_lua_open_model(L);
    trb_lua_open_base64(L);
    trb_lua_open_seal(L);
    trb_lua_open_frame(L);
    trb_lua_open_json(L);
    trb_lua_open_settings(L);
    trb_lua_open_account(L);
    trb_lua_open_exchange(L);
    trb_lua_open_partition_key(L);
    trb_lua_open_bulk(L);
    trb_lua_open_query(L);
    trb_lua_open_feed(L);
    trb_lua_open_headers(L);
    trb_lua_open_curl(L);
    trb_lua_open_http(L);
    trb_lua_open_certificate(L);
    trb_lua_open_child(L);
    trb_lua_open_signals(L);
    trb_lua_open_undo(L);
    return 1;
}
