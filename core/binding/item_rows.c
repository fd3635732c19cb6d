/* Requests about a container's items, which are JSON. */
#include "binding/batch.h"
#include "binding/bulk.h"
#include "binding/feed.h"
#include "binding/patch.h"
#include "binding/query.h"
#include "binding/request.h"

static trb_status write_address(trb_lua_request *request) {
    request->operation.item_id = trb_lua_request_text(request, "id");
    return trb_lua_write_partition_key(request);
}

static trb_status write_item(trb_lua_request *request) {
    request->operation.minimal_reply =
        trb_lua_flag_field(request->L, request->table, "minimal_reply");
    TRB_TRY(write_address(request));
    trb_text json = trb_lua_request_text(request, "body");
    if (!json.data) return trb_lua_write_json_body(request);
    trb_buffer_add(trb_exchange_body(request->exchange, json.size), json);
    return TRB_OK;
}

static trb_status write_patch(trb_lua_request *request) {
    TRB_TRY(write_address(request));
    return trb_lua_write_patch(request, trb_exchange_body(request->exchange, 0));
}

static trb_status write_batch(trb_lua_request *request) {
    lua_State *L = request->L;
    TRB_TRY(trb_lua_write_partition_key(request));
    int list = trb_lua_push_request_field(request, "operations");
    size_t count = list ? lua_rawlen(L, list) : 0;
    if (count == 0 || count > TRB_MAX_BATCH)
        return TRB_FAIL(request->error, TRB_ARGUMENT, "a batch has 1 to %d operations, not %zu",
                        TRB_MAX_BATCH, count);
    trb_batch batch = trb_lua_begin_batch(request);
    trb_lua_request entry = *request;
    entry.table = list + 1;
    while (batch.count < count) {
        lua_rawgeti(L, list, (int)batch.count + 1);
        trb_batch_operation operation;
        TRB_TRY(trb_lua_take_batch_operation(&entry, &operation));
        TRB_TRY(trb_batch_add(&batch, operation, request->error));
        trb_lua_free_all_scratch(L, entry.table);
        lua_settop(L, list);
    }
    request->operation.never_resend |= batch.can_apply_twice;
    return TRB_OK;
}

/* Gives each operation's item, or 1 where it has none. */
static trb_status read_batch(trb_lua_request *request) {
    lua_State *L = request->L;
    bool applied[TRB_MAX_BATCH];
    size_t count;
    TRB_TRY(trb_lua_read_batch(request, "operations", applied, &count));
    TRB_TRY(trb_lua_read_json(request));
    int results = lua_gettop(L);
    for (int position = 1; position <= (int)count; position++) {
        if (!applied[position - 1])
            return TRB_FAIL(request->error, TRB_OUTCOME_UNKNOWN,
                            "the reply to a batch names no cause for its failure");
        lua_rawgeti(L, results, position);
        lua_getfield(L, -1, "resourceBody");
        if (!lua_istable(L, -1)) lua_pushinteger(L, 1);
        lua_rawseti(L, results, position);
        lua_settop(L, results);
    }
    return TRB_OK;
}

static trb_status read_written(trb_lua_request *request) {
    bool is_minimal = trb_lua_flag_field(request->L, request->table, "minimal_reply");
    return is_minimal ? trb_lua_read_true(request) : trb_lua_read_json(request);
}

static trb_status read_if_changed(trb_lua_request *request) {
    if (!trb_lua_is_unchanged(request)) return trb_lua_read_json(request);
    lua_pushboolean(request->L, false);
    return TRB_OK;
}

static trb_status read_page(trb_lua_request *request) {
    lua_State *L = request->L;
    TRB_TRY(trb_lua_read_json(request));
    if (lua_istable(L, -1)) lua_getfield(L, -1, "Documents");
    if (!lua_istable(L, -1))
        return TRB_FAIL(request->error, TRB_UNAVAILABLE,
                        "the reply is not a page of query results");
    lua_createtable(L, 0, 2);
    lua_insert(L, -2);
    lua_setfield(L, -2, "values");
    trb_lua_set_text(L, "continuation", trb_exchange_response(request->exchange)->continuation);
    return TRB_OK;
}

const trb_lua_row trb_lua_item_rows[] = {
    {"read_item", TRB_READ_ITEM, write_address, read_if_changed, lua_pushnil},
    {"create_item", TRB_CREATE_ITEM, write_item, read_written, NULL},
    {"upsert_item", TRB_UPSERT_ITEM, write_item, read_written, NULL},
    {"replace_item", TRB_REPLACE_ITEM, write_item, read_written, NULL},
    {"patch_item", TRB_PATCH_ITEM, write_patch, trb_lua_read_json, NULL},
    {"delete_item", TRB_DELETE_ITEM, write_address, trb_lua_read_one, trb_lua_push_zero},
    {"execute_batch", TRB_EXECUTE_BATCH, write_batch, read_batch, NULL},
    {"bulk", TRB_BULK, trb_lua_write_bulk, trb_lua_read_bulk, NULL},
    {"query", TRB_QUERY, trb_lua_write_query, read_page, NULL},
    {"query_step", TRB_QUERY, trb_lua_write_query_step, trb_lua_read_query_step, NULL},
    {"feed_step", TRB_READ_FEED, trb_lua_write_feed_step, trb_lua_read_feed_step, NULL},
    {0},
};
