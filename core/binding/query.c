/* A query as a Lua object. Its pages go from the exchange to the engine, and never through Lua. */
#include "binding/query.h"

#include "binding/account.h"
#include "binding/json_decode.h"
#include "binding/module.h"
#include "binding/partition_key.h"

#define QUERY "tributary.query"

typedef struct {
    trb_query *query;
    trb_account *account; /* a reference, which keeps the container */
    bool has_lost_rows;   /* Lua raised while it was taking them */
    size_t ballast_bytes;
} query_box;

static trb_query *check_query(lua_State *L) {
    const query_box *box = luaL_checkudata(L, 1, QUERY);
    luaL_argcheck(L, box->query, 1, "the query is closed");
    return box->query;
}

static int close_query(lua_State *L) {
    query_box *box = luaL_checkudata(L, 1, QUERY);
    trb_query_free(box->query);
    if (box->account) trb_account_release(box->account);
    *box = (query_box){0};
    return 0;
}

/* (container, body, { partition_key, continuation, page_size }) -> query */
static int new_query(lua_State *L) {
    trb_error error;
    const trb_lua_handle *handle = trb_lua_check_handle(L, 1, TRB_LUA_CONTAINER);
    luaL_checktype(L, 3, LUA_TTABLE);
    lua_settop(L, 3);
    trb_query_options options = {
        .container = handle->container,
        .body = trb_lua_check_text(L, 2),
        .continuation = trb_lua_text_field(L, 3, "continuation"),
        .page_size = (int64_t)trb_lua_number_field(L, 3, "page_size", 0),
    };
    lua_getfield(L, 3, "partition_key");
    options.may_be_prefix = lua_istable(L, 4);
    if (!lua_isnil(L, 4))
        TRB_LUA_TRY(trb_lua_encode_partition_key(L, 4, &options.partition_key, &error));

    query_box *box = trb_lua_push_object(L, sizeof *box, QUERY);
    TRB_LUA_TRY(trb_query_new(&options, &box->query, &error));
    trb_account_retain(handle->account);
    box->account = handle->account;
    trb_lua_free_all_scratch(L, 5);
    return 1;
}

int trb_lua_push_step(lua_State *L, const trb_query_step *step) {
    static const char *const actions[] = {[TRB_QUERY_ASK] = "ask",
                                          [TRB_QUERY_WAIT] = "wait",
                                          [TRB_QUERY_DELIVER] = "deliver",
                                          [TRB_QUERY_FINISH] = "finish"};
    lua_pushstring(L, actions[step->action]);
    if (step->action == TRB_QUERY_DELIVER) return 1;
    if (step->action == TRB_QUERY_WAIT) lua_pushnumber(L, step->seconds);
    else lua_pushinteger(L, (lua_Integer)step->count);
    return 2;
}

trb_status trb_lua_decode_rows(lua_State *L, trb_buffer *rows, trb_error *error) {
    if (trb_lua_decode_json(L, trb_buffer_text(rows), rows->data, false, error) == TRB_OK)
        return TRB_OK;
    return TRB_FAIL(error, TRB_CORRUPT, "the reply does not decode: %s", error->message);
}

/* () -> "ask" and how many requests, "wait" and the seconds, "deliver" and the rows, or "finish" */
static int advance(lua_State *L) {
    trb_error error;
    trb_query_step step;
    trb_query *query = check_query(L);
    query_box *box = lua_touserdata(L, 1);
    TRB_LUA_TRY(box->has_lost_rows ? TRB_OUT_OF_MEMORY(&error)
                                   : trb_query_advance(query, &step, &error));
    box->has_lost_rows = step.action == TRB_QUERY_DELIVER;
    trb_lua_push_step(L, &step);
    if (step.action == TRB_QUERY_DELIVER) TRB_LUA_TRY(trb_lua_decode_rows(L, step.rows, &error));
    box->has_lost_rows = false;
    return 2;
}

/* Lua counts requests from 1. */
static size_t check_number(lua_State *L, const trb_query *query, int64_t number) {
    if (!query || number < 1 || !trb_query_is_asking(query, (size_t)number - 1))
        luaL_error(L, "the query is not waiting for that request");
    return (size_t)number - 1;
}

/* (number, status, substatus) -> whether the query goes on */
static int recover(lua_State *L) {
    trb_query *query = check_query(L);
    size_t number = check_number(L, query, luaL_checkinteger(L, 2));
    lua_pushboolean(L, trb_query_recover(query, number, (int)luaL_optinteger(L, 3, 0),
                                         (int)luaL_optinteger(L, 4, 0)));
    return 1;
}

/* () -> text; or nothing, at the end */
static int continuation(lua_State *L) {
    trb_error error;
    const trb_query *query = check_query(L);
    trb_buffer *text = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_query_continuation(query, text, &error));
    return text->size > 0 ? trb_lua_return_buffer(L, text) : 0;
}

/* () -> a userdata as large as the query's memory; or nothing, if the last one is still about
 * right. The collector cannot see C's memory, and would let dropped cursors pile up, each with a
 * page of every range. It can see this, whose bytes are never touched. The caller keeps it: as the
 * query's own user value it would outlive the query by a cycle, and put the next one off. */
static int ballast(lua_State *L) {
    size_t bytes = trb_query_memory(check_query(L));
    query_box *box = lua_touserdata(L, 1);
    if (bytes <= box->ballast_bytes + box->ballast_bytes / 2) return 0;
    lua_newuserdatauv(L, bytes, 0);
    box->ballast_bytes = bytes;
    return 1;
}

static trb_query *query_of(const trb_lua_request *request, size_t *number) {
    const query_box *box = trb_lua_object_field(request->L, request->table, "engine", QUERY);
    trb_query *query = box ? box->query : NULL;
    *number = check_number(request->L, query, trb_lua_request_integer(request, "number"));
    return query;
}

trb_status trb_lua_write_query_step(trb_lua_request *request) {
    size_t number;
    const trb_query *query = query_of(request, &number);
    trb_query_request(query, number, &request->operation, trb_exchange_body(request->exchange, 0));
    return TRB_OK;
}

trb_status trb_lua_read_query_step(trb_lua_request *request) {
    size_t number;
    trb_query *query = query_of(request, &number);
    trb_text reply = trb_buffer_text(&trb_exchange_reply(request->exchange)->body);
    lua_pushboolean(request->L, trb_query_receive(query, number,
                                                  trb_exchange_response(request->exchange), reply));
    return TRB_OK;
}

void trb_lua_open_query(lua_State *L) {
    static const luaL_Reg methods[] = {{"__gc", close_query},          {"advance", advance},
                                       {"recover", recover},           {"ballast", ballast},
                                       {"continuation", continuation}, {NULL, NULL}};
    trb_lua_define_type(L, QUERY, methods);
    lua_pushcfunction(L, new_query);
    lua_setfield(L, -2, "query");
}
