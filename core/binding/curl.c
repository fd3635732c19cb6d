/* The two libcurl drivers' halves in C: a transfer that blocks, and a multi for a loop. */
#include <unistd.h>

#include "binding/exchange.h"
#include "binding/module.h"

#define TRANSFER "tributary.transfer"
#define MULTI "tributary.multi"

/* Both make their handle at first use, and again in a forked child. */
typedef struct {
    trb_transfer *handle;
    pid_t process;
} transfer_box;

typedef struct {
    trb_multi *handle;
    long connections;
} multi_box;

static trb_connection_options read_connection(lua_State *L, int index) {
    luaL_checktype(L, index, LUA_TTABLE);
    return (trb_connection_options){
        .verify_tls = trb_lua_flag_field(L, index, "verify_tls"),
        .ca_file = trb_lua_text_field(L, index, "ca_file").data,
        .proxy = trb_lua_text_field(L, index, "proxy").data,
    };
}

static int new_transfer(lua_State *L) {
    trb_lua_push_object(L, sizeof(transfer_box), TRANSFER);
    return 1;
}

/* An inherited handle is only let go of: its connections are the parent's. */
static void drop_transfer(transfer_box *box) {
    if (box->process == getpid()) trb_transfer_free(box->handle);
    box->handle = NULL;
}

static int close_transfer(lua_State *L) {
    drop_transfer(luaL_checkudata(L, 1, TRANSFER));
    return 0;
}

/* (exchange, connection) */
static int perform(lua_State *L) {
    transfer_box *box = luaL_checkudata(L, 1, TRANSFER);
    trb_exchange *exchange = trb_lua_check_exchange(L, 2)->exchange;
    trb_connection_options options = read_connection(L, 3);
    const trb_request *request = trb_exchange_request(exchange, trb_clock_now());
    if (!request) return 0;
    if (!box->handle || box->process != getpid())
        *box = (transfer_box){trb_transfer_new(), getpid()};
    if (box->handle)
        trb_transfer_perform(box->handle, &options, request, trb_exchange_reply(exchange));
    else trb_reply_fail(trb_exchange_reply(exchange), TRB_REPLY_BROKEN, "out of memory");
    return 0;
}

/* (idle connections to keep) -> multi */
static int new_multi(lua_State *L) {
    long connections = (long)luaL_checkinteger(L, 1);
    multi_box *box = trb_lua_push_object(L, sizeof *box, MULTI);
    box->connections = connections;
    return 1;
}

static int close_multi(lua_State *L) {
    multi_box *box = luaL_checkudata(L, 1, MULTI);
    trb_multi_free(box->handle);
    box->handle = NULL;
    return 0;
}

/* For the calls that begin a step. NULL if there is none yet, or no longer. */
static trb_multi *own_multi(lua_State *L) {
    multi_box *box = luaL_checkudata(L, 1, MULTI);
    if (box->handle && trb_multi_is_inherited(box->handle)) close_multi(L);
    return box->handle;
}

/* (exchange, connection, ticket) -> whether a transfer is now under way */
static int start(lua_State *L) {
    multi_box *box = luaL_checkudata(L, 1, MULTI);
    trb_lua_exchange *sender = trb_lua_check_exchange(L, 2);
    trb_connection_options options = read_connection(L, 3);
    sender->ticket = luaL_checkinteger(L, 4);
    if (!own_multi(L)) box->handle = trb_multi_new(box->connections);

    const trb_request *request = trb_exchange_request(sender->exchange, trb_clock_now());
    trb_reply *reply = trb_exchange_reply(sender->exchange);
    if (request && !box->handle) trb_reply_fail(reply, TRB_REPLY_BROKEN, "out of memory");
    lua_pushboolean(L, request && box->handle &&
                           trb_multi_start(box->handle, &options, request, reply, &sender->flight));
    return 1;
}

/* (seconds) */
static int poll_sockets(lua_State *L) {
    trb_multi *multi = own_multi(L);
    double seconds = luaL_checknumber(L, 2);
    if (multi) trb_multi_poll(multi, seconds);
    else if (seconds > 0) trb_clock_sleep(seconds);
    return 0;
}

/* () -> whether there was a piece of work to do */
static int work(lua_State *L) {
    const multi_box *box = luaL_checkudata(L, 1, MULTI);
    lua_pushboolean(L, box->handle && trb_multi_work(box->handle));
    return 1;
}

/* () -> the ticket of a transfer that has ended, if one has */
static int next_finished(lua_State *L) {
    const multi_box *box = luaL_checkudata(L, 1, MULTI);
    trb_flight **holder = box->handle ? trb_multi_next_finished(box->handle) : NULL;
    if (!holder) return 0;
    const trb_lua_exchange *sender = (void *)((char *)holder - offsetof(trb_lua_exchange, flight));
    lua_pushinteger(L, sender->ticket);
    return 1;
}

void trb_lua_open_curl(lua_State *L) {
    static const luaL_Reg transfer_methods[] = {
        {"__gc", close_transfer}, {"close", close_transfer}, {"perform", perform}, {NULL, NULL}};
    static const luaL_Reg multi_methods[] = {
        {"__gc", close_multi}, {"close", close_multi},
        {"start", start},      {"poll", poll_sockets},
        {"work", work},        {"next_finished", next_finished},
        {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"transfer", new_transfer}, {"multi", new_multi}, {NULL, NULL}};
    if (!trb_curl_init()) luaL_error(L, "libcurl could not be initialized");
    trb_lua_define_type(L, TRANSFER, transfer_methods);
    trb_lua_define_type(L, MULTI, multi_methods);
    luaL_setfuncs(L, functions, 0);
}
