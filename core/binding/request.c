#include "binding/request.h"

#include "binding/json_decode.h"
#include "binding/json_encode.h"
#include "binding/partition_key.h"

int trb_lua_push_request_field(const trb_lua_request *request, const char *name) {
    lua_State *L = request->L;
    luaL_checkstack(L, 4, NULL);
    lua_getfield(L, request->table, name);
    if (!lua_isnil(L, -1)) return lua_gettop(L);
    lua_pop(L, 1);
    return 0;
}

int64_t trb_lua_request_integer(const trb_lua_request *request, const char *name) {
    int64_t value = 0;
    lua_getfield(request->L, request->table, name);
    (void)trb_lua_to_integer(request->L, -1, &value);
    lua_pop(request->L, 1);
    return value;
}

trb_status trb_lua_encode_aside(const trb_lua_request *request, int index, trb_text *json) {
    luaL_checkstack(request->L, 4, NULL);
    trb_buffer *buffer = trb_lua_push_scratch(request->L);
    TRB_TRY(trb_lua_encode_json(request->L, index, TRB_MAX_DOCUMENT_BYTES, buffer, request->error));
    *json = trb_buffer_text(buffer);
    return TRB_OK;
}

trb_status trb_lua_write_partition_key(trb_lua_request *request) {
    trb_operation *operation = &request->operation;
    int value = trb_lua_push_request_field(request, "partition_key");
    if (!value) return TRB_OK;
    operation->partition_key_is_json = lua_type(request->L, value) != LUA_TSTRING;
    if (operation->partition_key_is_json)
        return trb_lua_encode_partition_key(request->L, value, &operation->partition_key,
                                            request->error);
    operation->partition_key = trb_lua_check_text(request->L, value);
    return TRB_OK;
}

trb_status trb_lua_write_json_body(trb_lua_request *request) {
    int body = trb_lua_push_request_field(request, "body");
    luaL_argcheck(request->L, body, request->table, "the request has no body");
    return trb_lua_encode_json(request->L, body, TRB_MAX_DOCUMENT_BYTES,
                               trb_exchange_body(request->exchange, 0), request->error);
}

trb_status trb_lua_write_query(trb_lua_request *request) {
    request->operation.continuation = trb_lua_request_text(request, "continuation");
    request->operation.page_size = trb_lua_request_integer(request, "page_size");
    TRB_TRY(trb_lua_write_partition_key(request));
    return trb_lua_write_json_body(request);
}

trb_status trb_lua_write_layout(trb_lua_request *request, trb_layout layout) {
    layout.container = request->operation.container;
    layout.headers = request->operation.headers;
    layout.throughput = trb_lua_request_integer(request, "throughput");
    request->writes = layout.create_database || layout.create_container;
    return trb_initializer_new(request->exchange, &layout, trb_clock_monotonic(),
                               request->initializer, request->error);
}

trb_status trb_lua_read_json(trb_lua_request *request) {
    trb_error *error = request->error;
    trb_buffer *body = &trb_exchange_reply(request->exchange)->body;
    if (trb_lua_decode_json(request->L, trb_buffer_text(body), body->data, false, error) == TRB_OK)
        return TRB_OK;
    if (trb_operations[request->operation.kind].effect != TRB_READS)
        return TRB_FAIL(error, TRB_OUTCOME_UNKNOWN,
                        "the write was answered as applied, in a reply that is not JSON: %s",
                        error->message);
    return TRB_FAIL(error, TRB_CORRUPT, "the reply does not decode: %s", error->message);
}

trb_status trb_lua_read_true(trb_lua_request *request) {
    lua_pushboolean(request->L, true);
    return TRB_OK;
}

trb_status trb_lua_read_one(trb_lua_request *request) {
    lua_pushinteger(request->L, 1);
    return TRB_OK;
}

void trb_lua_push_zero(lua_State *L) { lua_pushinteger(L, 0); }

trb_batch trb_lua_begin_batch(const trb_lua_request *request) {
    return (trb_batch){.out = trb_exchange_body(request->exchange, 0),
                       .partition_key = request->operation.partition_key,
                       .partition_key_is_json = request->operation.partition_key_is_json};
}

trb_status trb_lua_read_batch(const trb_lua_request *request, const char *list,
                              bool applied[TRB_MAX_BATCH], size_t *count) {
    trb_text reply = trb_buffer_text(&trb_exchange_reply(request->exchange)->body);
    *count = lua_rawlen(request->L, trb_lua_push_request_field(request, list));
    if (*count <= TRB_MAX_BATCH && trb_batch_read(reply, applied, *count)) return TRB_OK;
    return TRB_FAIL(request->error, TRB_OUTCOME_UNKNOWN,
                    "the reply to a batch does not list its results");
}

bool trb_lua_is_unchanged(const trb_lua_request *request) {
    const trb_response *response = trb_exchange_response(request->exchange);
    return response->status == 304 ||
           (response->etag.data &&
            trb_text_equal(response->etag, trb_lua_request_text(request, "if_none_match")));
}

void trb_lua_set_details(lua_State *L, const trb_outcome *outcome) {
    if (outcome->status != 0) {
        trb_lua_set_integer(L, "status", outcome->status);
        trb_lua_set_integer(L, "substatus", outcome->substatus);
    }
    if (outcome->position > 0) trb_lua_set_integer(L, "position", outcome->position);
    if (outcome->activity_id[0] != '\0')
        trb_lua_set_text(L, "activity_id", trb_text_of(outcome->activity_id));
    if (outcome->retry_after >= 0) trb_lua_set_number(L, "retry_after", outcome->retry_after);
    trb_lua_set_number(L, "request_charge", outcome->request_charge);
    trb_lua_set_integer(L, "attempts", outcome->attempts);
}

int trb_lua_fail_with_details(lua_State *L, const trb_outcome *outcome) {
    int results = trb_lua_fail(L, &outcome->error);
    trb_lua_set_details(L, outcome);
    return results;
}
