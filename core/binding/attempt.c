#include "binding/attempt.h"

#include "support/clock.h"

/* The address marks the metatables of attempts. */
static const char IS_ATTEMPT = 0;

trb_lua_attempt *trb_lua_check_attempt(lua_State *L, int index) {
    trb_lua_attempt *attempt = lua_touserdata(L, index);
    luaL_argcheck(L, attempt && lua_getmetatable(L, index), index, "attempt expected");
    lua_pushlightuserdata(L, (void *)&IS_ATTEMPT);
    lua_rawget(L, -2);
    luaL_argcheck(L, attempt && lua_toboolean(L, -1) && attempt->reply, index,
                  "open attempt expected");
    lua_pop(L, 2);
    return attempt;
}

void trb_lua_close_attempt(trb_lua_attempt *attempt) {
    trb_flight_abort(attempt->flight);
    trb_wire_reset(&attempt->wire);
    attempt->request = NULL;
}

bool trb_lua_open_attempt(trb_lua_attempt *attempt) {
    trb_lua_close_attempt(attempt);
    attempt->request = attempt->make(attempt);
    attempt->opened_at = trb_clock_monotonic();
    return attempt->request != NULL;
}

static trb_lua_attempt *check_open(lua_State *L) {
    trb_lua_attempt *attempt = trb_lua_check_attempt(L, 1);
    luaL_argcheck(L, attempt->request, 1, "the attempt is not open");
    return attempt;
}

/* () -> if it was sent and nothing at all came back: when that was, and whether the peer closed */
static int finish_sending(lua_State *L) {
    trb_lua_attempt *attempt = trb_lua_check_attempt(L, 1);
    const trb_reply *reply = attempt->reply;
    bool unanswered = attempt->request && reply->sent && reply->header_bytes == 0;
    lua_pushnumber(L, attempt->opened_at);
    lua_pushboolean(L, reply->state == TRB_REPLY_BROKEN);
    if (attempt->flight)
        trb_reply_fail(attempt->reply, TRB_REPLY_TIMED_OUT, "the attempt timed out");
    trb_lua_close_attempt(attempt);
    return unanswered ? 2 : 0;
}

/* The rest is for a driver that brings its own socket. */

/* () -> host, port, TLS or not, and seconds: in all, to connect, and of silence; or nothing */
static int open_attempt(lua_State *L) {
    trb_lua_attempt *attempt = trb_lua_check_attempt(L, 1);
    if (!trb_lua_open_attempt(attempt)) return 0;
    const trb_request *request = attempt->request;
    lua_pushstring(L, request->endpoint.host);
    lua_pushinteger(L, request->endpoint.port);
    lua_pushboolean(L, request->endpoint.tls);
    lua_pushnumber(L, request->timeout);
    lua_pushnumber(L, request->connect_timeout);
    lua_pushnumber(L, request->patience);
    return 6;
}

/* A cosocket takes only strings. The reply's buffer is idle, and is one that goes round. */
static void push_whole(lua_State *L, const trb_body *body, trb_reply *reply) {
    size_t room = trb_body_size(body);
    trb_spares_lend(reply->spares, &reply->body, room);
    char *whole = trb_buffer_reserve(&reply->body, room);
    if (whole) lua_pushlstring(L, whole, trb_body_read(body, 0, whole, room));
    else luaL_error(L, "not enough memory");
}

/* () -> head, body. From here on the request counts as sent. */
static int take_bytes(lua_State *L) {
    trb_lua_attempt *attempt = check_open(L);
    trb_body body = attempt->request->body;
    trb_buffer *head = &attempt->wire.line; /* idle until the reply starts */
    trb_wire_add_head(head, attempt->request);
    if (head->failed) return luaL_error(L, "not enough memory");
    lua_pushlstring(L, head->data, head->size);
    trb_buffer_wipe(head);
    if (body.payload.data) push_whole(L, &body, attempt->reply);
    else lua_pushlstring(L, body.head.data ? body.head.data : "", body.head.size);
    attempt->reply->sent = true;
    return 2;
}

/* (bytes, or nil at the peer's close) -> whether more is needed, and whether the socket can be used
 * again */
static int feed(lua_State *L) {
    trb_lua_attempt *attempt = check_open(L);
    if (lua_isnoneornil(L, 2)) trb_wire_closed(&attempt->wire, attempt->reply);
    else trb_wire_feed(&attempt->wire, attempt->reply, trb_lua_check_text(L, 2));
    lua_pushboolean(L, attempt->reply->state == TRB_REPLY_PENDING);
    lua_pushboolean(L, trb_wire_is_reusable(&attempt->wire, attempt->reply));
    return 2;
}

/* (kind, problem) */
static int fail(lua_State *L) {
    static const char *const names[] = {"broken", "timed_out", "untrusted", "misconfigured", NULL};
    static const trb_reply_state states[] = {TRB_REPLY_BROKEN, TRB_REPLY_TIMED_OUT,
                                             TRB_REPLY_UNTRUSTED, TRB_REPLY_MISCONFIGURED};
    trb_reply_fail(check_open(L)->reply, states[luaL_checkoption(L, 2, NULL, names)],
                   luaL_checkstring(L, 3));
    return 0;
}

void trb_lua_define_attempt_type(lua_State *L, const char *type, const luaL_Reg *methods) {
    static const luaL_Reg common[] = {{"finish_sending", finish_sending},
                                      {"open", open_attempt},
                                      {"take_bytes", take_bytes},
                                      {"feed", feed},
                                      {"fail", fail},
                                      {NULL, NULL}};
    trb_lua_define_type(L, type, methods);
    luaL_getmetatable(L, type);
    luaL_setfuncs(L, common, 0);
    lua_pushlightuserdata(L, (void *)&IS_ATTEMPT);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}
