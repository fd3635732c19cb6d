/* The libcurl drivers' half in C: connections, and multis that send attempts over them. */
#include <math.h>
#include <poll.h>

#include "binding/attempt.h"
#include "binding/module.h"
#include "support/clock.h"

#define CONNECTION "tributary.connection"
#define MULTI "tributary.multi"

typedef struct {
    trb_connection *handle;
} connection_box;

/* The handle is made at first use, and again after `close` or a fork. */
typedef struct {
    trb_multi *handle;
} multi_box;

/* ({ verify_tls, ca_file, proxy }) -> connection */
static int new_connection(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    trb_connection_options options = {
        .verify_tls = trb_lua_flag_field(L, 1, "verify_tls"),
        .ca_file = trb_lua_text_field(L, 1, "ca_file").data,
        .proxy = trb_lua_text_field(L, 1, "proxy").data,
    };
    connection_box *box = trb_lua_push_object(L, sizeof *box, CONNECTION);
    box->handle = trb_connection_new(&options);
    return box->handle ? 1 : luaL_error(L, "not enough memory");
}

static trb_connection *check_connection(lua_State *L, int index) {
    const connection_box *box = luaL_checkudata(L, index, CONNECTION);
    luaL_argcheck(L, box->handle, index, "used after it was finalized");
    return box->handle;
}

static int release_connection(lua_State *L) {
    connection_box *box = luaL_checkudata(L, 1, CONNECTION);
    trb_connection_release(box->handle);
    box->handle = NULL;
    return 0;
}

static int load_trust(lua_State *L) {
    (void)trb_connection_load_trust(check_connection(L, 1));
    return 0;
}

static int retire(lua_State *L) {
    const connection_box *box = luaL_checkudata(L, 1, CONNECTION);
    if (box->handle) trb_connection_retire(box->handle);
    return 0;
}

static int new_multi(lua_State *L) {
    trb_lua_push_object(L, sizeof(multi_box), MULTI);
    return 1;
}

static int close_multi(lua_State *L) {
    multi_box *box = luaL_checkudata(L, 1, MULTI);
    trb_multi_free(box->handle);
    box->handle = NULL;
    return 0;
}

/* For the calls that begin a step. NULL if there is none, and none is to be made or can be. */
static trb_multi *own_multi(lua_State *L, bool make) {
    multi_box *box = luaL_checkudata(L, 1, MULTI);
    if (box->handle && trb_multi_is_inherited(box->handle)) close_multi(L);
    if (!box->handle && make) box->handle = trb_multi_new();
    return box->handle;
}

static bool launch(lua_State *L, trb_multi *multi, trb_lua_attempt *attempt) {
    trb_connection *connection = check_connection(L, 3);
    if (!trb_lua_open_attempt(attempt)) return false;
    if (!multi) trb_reply_fail(attempt->reply, TRB_REPLY_BROKEN, "out of memory");
    return multi &&
           trb_multi_start(multi, connection, attempt->request, attempt->reply, &attempt->flight);
}

/* (attempt, connection, ticket) -> whether a transfer is now under way */
static int start(lua_State *L) {
    trb_lua_attempt *attempt = trb_lua_check_attempt(L, 2);
    attempt->ticket = luaL_checkinteger(L, 4);
    lua_pushboolean(L, launch(L, own_multi(L, true), attempt));
    return 1;
}

/* (attempt, connection, seconds) -> whether it has ended. It starts the attempt unless that is
 * open, and blocks. It returns early to let Lua see a signal. */
static int perform(lua_State *L) {
    trb_lua_attempt *attempt = trb_lua_check_attempt(L, 2);
    double until = trb_clock_monotonic() + luaL_checknumber(L, 4);
    trb_multi *multi = own_multi(L, true);
    if (!attempt->request) {
        /* An interrupt may have jumped over an earlier attempt, which must not go on. */
        if (multi) trb_multi_abort_all(multi);
        if (launch(L, multi, attempt)) trb_multi_next_finished(multi);
    }
    for (bool busy = true; attempt->flight && busy && trb_clock_monotonic() < until;) {
        trb_multi_poll(multi, until - trb_clock_monotonic());
        int socket;
        for (busy = false; attempt->flight && trb_multi_work(multi, &socket); busy = true)
            trb_multi_next_finished(multi);
    }
    lua_pushboolean(L, !attempt->flight);
    return 1;
}

/* (seconds) */
static int poll_sockets(lua_State *L) {
    trb_multi *multi = own_multi(L, false);
    double seconds = luaL_checknumber(L, 2);
    if (multi) trb_multi_poll(multi, seconds);
    else if (seconds > 0) trb_clock_sleep(seconds);
    return 0;
}

/* (descriptor, wanted or not). `work` then returns it when it can be read. */
static int watch(lua_State *L) {
    int descriptor = (int)luaL_checkinteger(L, 2);
    bool is_wanted = lua_toboolean(L, 3);
    trb_multi *multi = own_multi(L, is_wanted);
    if (multi) trb_sockets_watch(trb_multi_sockets(multi), descriptor, is_wanted ? POLLIN : 0);
    return 0;
}

/* () -> if there was a piece of work to do: its descriptor, or -1 */
static int work(lua_State *L) {
    const multi_box *box = luaL_checkudata(L, 1, MULTI);
    int socket;
    if (!box->handle || !trb_multi_work(box->handle, &socket)) return 0;
    lua_pushinteger(L, socket);
    return 1;
}

/* () -> the ticket of a transfer that has ended, if one has */
static int next_finished(lua_State *L) {
    const multi_box *box = luaL_checkudata(L, 1, MULTI);
    trb_flight **holder = box->handle ? trb_multi_next_finished(box->handle) : NULL;
    if (!holder) return 0;
    const trb_lua_attempt *attempt = (void *)((char *)holder - offsetof(trb_lua_attempt, flight));
    lua_pushinteger(L, attempt->ticket);
    return 1;
}

/* () -> when there will be work even if no socket becomes ready */
static int due(lua_State *L) {
    const trb_multi *multi = own_multi(L, false);
    lua_pushnumber(L, multi ? trb_multi_due(multi) : INFINITY);
    return 1;
}

/* () -> one descriptor for all of its sockets, if the system has one to give */
static int descriptor(lua_State *L) {
    trb_multi *multi = own_multi(L, true);
    int made = multi ? trb_sockets_descriptor(trb_multi_sockets(multi)) : -1;
    lua_pushinteger(L, made);
    return made >= 0;
}

/* Makes that descriptor readable until the next poll. */
static int ring(lua_State *L) {
    trb_multi *multi = own_multi(L, false);
    if (multi) trb_sockets_ring(trb_multi_sockets(multi));
    return 0;
}

void trb_lua_open_curl(lua_State *L) {
    static const luaL_Reg connection_methods[] = {
        {"__gc", release_connection}, {"load_trust", load_trust}, {"retire", retire}, {NULL, NULL}};
    static const luaL_Reg multi_methods[] = {
        {"__gc", close_multi},  {"close", close_multi},
        {"start", start},       {"perform", perform},
        {"poll", poll_sockets}, {"watch", watch},
        {"work", work},         {"next_finished", next_finished},
        {"due", due},           {"descriptor", descriptor},
        {"ring", ring},         {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"connection", new_connection}, {"multi", new_multi}, {NULL, NULL}};
    if (!trb_curl_init()) luaL_error(L, "libcurl could not be initialized");
    trb_lua_define_type(L, CONNECTION, connection_methods);
    trb_lua_define_type(L, MULTI, multi_methods);
    luaL_setfuncs(L, functions, 0);
}
