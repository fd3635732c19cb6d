/* tributary.core.wire: an exchange's attempt as bytes, for a driver that brings its own socket. */
#include "binding/exchange.h"
#include "binding/module.h"

static trb_lua_exchange *check_attempt(lua_State *L) {
    trb_lua_exchange *box = trb_lua_check_exchange(L, 1);
    luaL_argcheck(L, box->request, 1, "no attempt is open");
    return box;
}

/* (exchange) -> host, port, TLS or not, seconds for the attempt, seconds to connect; or nothing */
static int open_attempt(lua_State *L) {
    trb_lua_exchange *box = trb_lua_check_exchange(L, 1);
    trb_wire_reset(&box->wire);
    box->request = trb_exchange_request(box->exchange, trb_clock_now());
    if (!box->request) return 0;
    lua_pushstring(L, box->request->endpoint.host);
    lua_pushinteger(L, box->request->endpoint.port);
    lua_pushboolean(L, box->request->endpoint.tls);
    lua_pushnumber(L, box->request->timeout);
    lua_pushnumber(L, box->request->connect_timeout);
    return 5;
}

/* (exchange) -> head, body. From here on the request counts as sent. */
static int take_bytes(lua_State *L) {
    trb_lua_exchange *box = check_attempt(L);
    trb_buffer *head = &box->wire.line; /* idle until the reply starts */
    trb_wire_add_head(head, box->request);
    if (head->failed) return luaL_error(L, "not enough memory");
    lua_pushlstring(L, head->data, head->size);
    trb_buffer_wipe(head);
    lua_pushlstring(L, box->request->body.data ? box->request->body.data : "",
                    box->request->body.size);
    trb_exchange_reply(box->exchange)->sent = true;
    return 2;
}

/* (exchange, bytes or nil at the peer's close) -> whether more is needed, and whether the
 * connection can be used again */
static int feed(lua_State *L) {
    trb_lua_exchange *box = check_attempt(L);
    trb_reply *reply = trb_exchange_reply(box->exchange);
    if (lua_isnoneornil(L, 2)) trb_wire_closed(&box->wire, reply);
    else trb_wire_feed(&box->wire, reply, trb_lua_check_text(L, 2));
    lua_pushboolean(L, reply->state == TRB_REPLY_PENDING);
    lua_pushboolean(L, trb_wire_is_reusable(&box->wire, reply));
    return 2;
}

/* (exchange, kind, problem) */
static int fail(lua_State *L) {
    static const char *const names[] = {"broken", "timed_out", "untrusted", "misconfigured", NULL};
    static const trb_reply_state states[] = {TRB_REPLY_BROKEN, TRB_REPLY_TIMED_OUT,
                                             TRB_REPLY_UNTRUSTED, TRB_REPLY_MISCONFIGURED};
    trb_reply_fail(trb_exchange_reply(check_attempt(L)->exchange),
                   states[luaL_checkoption(L, 2, NULL, names)], luaL_checkstring(L, 3));
    return 0;
}

void trb_lua_open_socket(lua_State *L) {
    static const luaL_Reg functions[] = {{"open", open_attempt},
                                         {"take_bytes", take_bytes},
                                         {"feed", feed},
                                         {"fail", fail},
                                         {NULL, NULL}};
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    lua_setfield(L, -2, "wire");
}
