/* The requests of client:request. */
#include "binding/request.h"
#include "cosmos/raw.h"

static trb_status write_raw(trb_lua_request *request) {
    trb_operation *operation = &request->operation;
    operation->method = trb_lua_request_text(request, "method");
    operation->path = trb_lua_request_text(request, "path");
    request->writes = !trb_text_equal(operation->method, TRB_TEXT("GET"));
    operation->kind = request->writes ? TRB_RAW_WRITE : TRB_RAW_READ;
    TRB_TRY(trb_lua_write_partition_key(request));

    trb_text text = trb_lua_request_text(request, "body");
    bool has_body = text.data ? text.size > 0 : trb_lua_push_request_field(request, "body") != 0;
    if (has_body != trb_raw_takes_body(operation->method))
        return TRB_FAIL(request->error, TRB_ARGUMENT,
                        "the method is POST, PUT or PATCH with a body, or GET or DELETE without");
    if (text.data) trb_buffer_add(trb_exchange_body(request->exchange, text.size), text);
    return has_body && !text.data ? trb_lua_write_json_body(request) : TRB_OK;
}

static void push_headers(lua_State *L, trb_text lines) {
    trb_text name, value;
    lua_newtable(L);
    while (trb_headers_next(&lines, &name, &value)) {
        luaL_Buffer lower;
        luaL_buffinit(L, &lower);
        for (size_t i = 0; i < name.size; i++) luaL_addchar(&lower, trb_lower(name.data[i]));
        luaL_pushresult(&lower);
        lua_pushlstring(L, value.data, value.size);
        lua_rawset(L, -3);
    }
}

static trb_status read_raw(trb_lua_request *request) {
    lua_State *L = request->L;
    const trb_reply *reply = trb_exchange_reply(request->exchange);
    if (reply->body.size > 0) TRB_TRY(trb_lua_read_json(request));
    else lua_pushnil(L);
    lua_createtable(L, 0, 3);
    lua_insert(L, -2);
    lua_setfield(L, -2, "body");
    trb_lua_set_integer(L, "status", reply->status);
    push_headers(L, trb_buffer_text(&reply->headers));
    lua_setfield(L, -2, "headers");
    return TRB_OK;
}

const trb_lua_row trb_lua_raw_rows[] = {
    {"raw", TRB_RAW_WRITE, write_raw, read_raw, NULL},
    {0},
};
