/* A bulk's operations are Lua tables, which carry their JSON and are told their fate. */
#include "binding/bulk.h"

#include "binding/account.h"
#include "binding/batch.h"
#include "binding/module.h"
#include "binding/partition_key.h"
#include "cosmos/bulk.h"
#include "query/scope.h"

/* (partition key, operation) -> its JSON in a batch, and the size of the body that ends it */
static int encode(lua_State *L) {
    trb_error error;
    trb_batch_operation operation;
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_settop(L, 2);
    trb_batch batch = {.out = trb_lua_push_scratch(L), .partition_key_is_json = true};
    TRB_LUA_TRY(trb_lua_encode_partition_key(L, 1, &batch.partition_key, &error));
    TRB_LUA_TRY(
        trb_lua_take_batch_operation(&(trb_lua_request){L, 2, .error = &error}, &operation));
    TRB_LUA_TRY(trb_batch_write_operation(&batch, operation, &error));
    lua_pushlstring(L, batch.out->data, batch.out->size);
    lua_pushinteger(L, (lua_Integer)operation.body.size);
    trb_lua_free_all_scratch(L, 3);
    return 2;
}

/* (container, partition key) -> its range's id; false if it has to go alone; or nothing, until the
 * container and its ranges have been read */
static int locate(lua_State *L) {
    trb_error error;
    trb_text parts;
    trb_target range;
    const trb_container *container = trb_lua_check_handle(L, 1, TRB_LUA_CONTAINER)->container;
    lua_settop(L, 2);
    if (!trb_bulk_can_locate(container)) return 0;
    trb_buffer *key = trb_lua_push_scratch(L);
    bool is_encoded = trb_lua_encode_partition_key(L, 2, &parts, &error) == TRB_OK;
    if (is_encoded) trb_scope_add_key(key, parts);
    if (is_encoded && !key->failed && trb_bulk_locate(container, trb_buffer_text(key), &range))
        lua_pushstring(L, range.range_id);
    else lua_pushboolean(L, false);
    trb_lua_free_all_scratch(L, 3);
    return 1;
}

trb_status trb_lua_write_bulk(trb_lua_request *request) {
    lua_State *L = request->L;
    int jobs = trb_lua_push_request_field(request, "jobs");
    size_t count = jobs ? lua_rawlen(L, jobs) : 0;
    trb_text range = trb_lua_request_text(request, "range");
    luaL_argcheck(L, count > 0 && count <= TRB_MAX_BATCH, request->table, "1 to 100 jobs expected");
    luaL_argcheck(L, range.data && range.size < TRB_RANGE_ID_BYTES && !trb_text_has_control(range),
                  request->table, "a range's id expected");
    trb_target *target = memset(lua_newuserdatauv(L, sizeof *target, 0), 0, sizeof *target);
    memcpy(target->range_id, range.data, range.size);
    request->operation.target = target;
    request->operation.count = count;
    request->operation.minimal_reply = true;

    trb_buffer *body = trb_exchange_body(request->exchange, 0);
    for (int position = 1; position <= (int)count; position++) {
        lua_rawgeti(L, jobs, position);
        trb_buffer_add_char(body, position > 1 ? ',' : '[');
        trb_buffer_add(body, trb_lua_text_field(L, lua_gettop(L), "json"));
        lua_pop(L, 1);
    }
    trb_buffer_add_char(body, ']');
    return TRB_OK;
}

/* `outcome` is read only as far as trb_bulk_fate_of_one sets it. */
static void tell_fate(lua_State *L, int jobs, int position, trb_bulk_fate fate,
                      const trb_outcome *outcome) {
    static const char *const names[] = {[TRB_BULK_APPLIED] = "applied",
                                        [TRB_BULK_FAILED] = "failed",
                                        [TRB_BULK_AGAIN] = "again",
                                        [TRB_BULK_REGROUP] = "regroup",
                                        [TRB_BULK_ALONE] = "alone"};
    lua_rawgeti(L, jobs, position);
    int job = lua_gettop(L);
    trb_lua_set_text(L, "fate", trb_text_of(names[fate]));
    if (outcome->maybe_applied) {
        lua_pushboolean(L, true);
        lua_setfield(L, job, "maybe_applied");
    }
    if (fate == TRB_BULK_FAILED) {
        trb_lua_fail_with_details(L, outcome);
        lua_setfield(L, job, "failure");
    }
    lua_settop(L, job - 1);
}

trb_status trb_lua_read_bulk(trb_lua_request *request) {
    lua_State *L = request->L;
    int jobs = trb_lua_push_request_field(request, "jobs");
    trb_json_reader list =
        trb_batch_results(trb_buffer_text(&trb_exchange_reply(request->exchange)->body));
    trb_batch_result result;
    trb_outcome outcome;
    for (int position = 1; trb_batch_take_result(&list, &result); position++)
        tell_fate(L, jobs, position, trb_bulk_fate_of_one(request->exchange, &result, &outcome),
                  &outcome);
    return trb_lua_read_true(request);
}

void trb_lua_read_failed_bulk(trb_lua_request *request) {
    int jobs = trb_lua_push_request_field(request, "jobs");
    for (int position = 1; position <= (int)lua_rawlen(request->L, jobs); position++)
        tell_fate(request->L, jobs, position, trb_bulk_fate_of_all(request->exchange),
                  trb_exchange_outcome(request->exchange));
}

void trb_lua_open_bulk(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"bulk_encode", encode}, {"bulk_locate", locate}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
