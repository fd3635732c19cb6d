/* One plain HTTP request as an attempt, for signing in. */
#include "binding/attempt.h"
#include "binding/module.h"

#define REQUEST "tributary.http_request"

typedef struct {
    trb_lua_attempt attempt;
    trb_request request;
    trb_buffer body;
    trb_reply reply;
} request_box;

static int release(lua_State *L) {
    request_box *box = luaL_checkudata(L, 1, REQUEST);
    trb_lua_close_attempt(&box->attempt);
    trb_buffer_free(&box->request.url);
    trb_buffer_wipe(&box->request.headers);
    trb_buffer_wipe(&box->body);
    trb_buffer_wipe(&box->reply.body);
    trb_reply_free(&box->reply);
    box->attempt.reply = NULL;
    return 0;
}

static const trb_request *make_request(trb_lua_attempt *attempt) {
    return &((request_box *)attempt)->request;
}

/* Leaves the path and the query in `url`. Whether http:// will do is for the caller to say. */
static trb_status take_origin(trb_text *url, trb_endpoint *endpoint, trb_error *error) {
    trb_text rest = *url;
    for (int slashes = 0; slashes < 3; slashes++) trb_text_cut(&rest, '/');
    size_t size = rest.data ? (size_t)(rest.data - url->data) - 1 : url->size;
    TRB_TRY(trb_endpoint_parse((trb_text){url->data, size}, true, endpoint, error));
    *url = trb_text_after(*url, size);
    if (trb_text_has_control(*url) || trb_text_has(*url, ' ') || trb_text_has(*url, '#'))
        return TRB_FAIL(error, TRB_CONFIGURATION,
                        "the address has a space, a # or a control character");
    return TRB_OK;
}

/* (url) -> { origin, host, path, tls, loopback } */
static int parse_url(lua_State *L) {
    trb_error error;
    trb_endpoint endpoint;
    trb_text url = trb_text_trim(trb_lua_check_text(L, 1));
    TRB_LUA_TRY(take_origin(&url, &endpoint, &error));
    lua_createtable(L, 0, 5);
    trb_lua_set_text(L, "origin", trb_text_of(endpoint.origin));
    trb_lua_set_text(L, "host", trb_text_of(endpoint.host));
    trb_lua_set_text(L, "path", url);
    lua_pushboolean(L, endpoint.tls);
    lua_setfield(L, -2, "tls");
    lua_pushboolean(L, endpoint.loopback);
    lua_setfield(L, -2, "loopback");
    return 1;
}

static trb_status fill(lua_State *L, request_box *box, trb_error *error) {
    trb_request *request = &box->request;
    trb_text url = trb_lua_check_text(L, 1), body = trb_lua_optional_text(L, 3);
    size_t count;
    const trb_text *headers = trb_lua_push_texts(L, 2, &count);
    TRB_TRY(take_origin(&url, &request->endpoint, error));
    trb_buffer_add_string(&request->url, request->endpoint.origin);
    trb_buffer_add(&request->url, url.size > 0 ? url : TRB_TEXT("/"));
    trb_buffer_add_char(&request->url, '\0');
    for (size_t i = 0; i < count; i++) {
        if (trb_text_has_control(headers[i]))
            return TRB_FAIL(error, TRB_CONFIGURATION,
                            "a header has a control character, such as a line break");
        trb_buffer_add(&request->headers, headers[i]);
        trb_buffer_add_char(&request->headers, '\0');
    }
    trb_buffer_add(&box->body, body);
    request->method = body.data ? "POST" : "GET";
    request->body.head = body.data ? trb_buffer_text(&box->body) : TRB_NO_TEXT;
    request->timeout = request->patience = luaL_checknumber(L, 4);
    request->connect_timeout = luaL_optnumber(L, 5, request->timeout);
    return request->url.failed || request->headers.failed || box->body.failed
               ? TRB_OUT_OF_MEMORY(error)
               : TRB_OK;
}

/* (url, header lines, body or nil, seconds, seconds to connect or nil) -> attempt */
static int new_request(lua_State *L) {
    trb_error error;
    lua_settop(L, 5);
    request_box *box = trb_lua_push_object(L, sizeof *box, REQUEST);
    TRB_LUA_TRY(fill(L, box, &error));
    box->attempt.make = make_request;
    box->attempt.reply = &box->reply;
    lua_settop(L, 6);
    return 1;
}

/* () -> { status, body, retry_after } */
static int reply(lua_State *L) {
    request_box *box = luaL_checkudata(L, 1, REQUEST);
    trb_reply_fail(&box->reply, TRB_REPLY_TIMED_OUT, "the attempt timed out");
    if (box->reply.state != TRB_REPLY_COMPLETE) {
        trb_error error;
        trb_reply_explain(&box->reply, &box->request, &error);
        return trb_lua_fail(L, &error);
    }
    lua_createtable(L, 0, 3);
    trb_lua_set_integer(L, "status", box->reply.status);
    trb_lua_set_text(L, "body", trb_buffer_text(&box->reply.body));
    trb_text name, value;
    int64_t seconds;
    for (trb_text rest = trb_buffer_text(&box->reply.headers);
         trb_headers_next(&rest, &name, &value);)
        if (trb_text_equal_folded(name, TRB_TEXT("retry-after")) &&
            trb_text_to_natural(value, &seconds))
            trb_lua_set_integer(L, "retry_after", seconds);
    return 1;
}

/* () -> whether a server took the connection */
static int was_sent(lua_State *L) {
    const request_box *box = luaL_checkudata(L, 1, REQUEST);
    lua_pushboolean(L, box->reply.sent);
    return 1;
}

static int escape(lua_State *L) {
    trb_text text = trb_lua_check_text(L, 1);
    trb_buffer *escaped = trb_lua_push_scratch(L);
    trb_buffer_add_escaped(escaped, text, "");
    return trb_lua_return_buffer(L, escaped);
}

void trb_lua_open_http(lua_State *L) {
    static const luaL_Reg methods[] = {{"__gc", release},
                                       {"close", release},
                                       {"reply", reply},
                                       {"was_sent", was_sent},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"request", new_request},
                                         {"parse_url", parse_url},
                                         {"escape", escape},

                                         {NULL, NULL}};
    trb_lua_define_attempt_type(L, REQUEST, methods);
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    lua_setfield(L, -2, "http");
}
