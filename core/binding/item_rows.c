/* Requests about a container's items, which are JSON. */
#include "binding/request.h"
#include "cosmos/patch.h"

static trb_status write_address(trb_lua_request *request) {
    request->operation.item_id = trb_lua_request_text(request, "id");
    return trb_lua_write_partition_key(request);
}

static trb_status write_item(trb_lua_request *request) {
    TRB_TRY(write_address(request));
    return trb_lua_write_json_body(request);
}

static trb_status take_operation(const trb_lua_request *request, trb_patch_operation *operation) {
    lua_State *L = request->L;
    int index = lua_gettop(L);
    luaL_checkstack(L, 4, NULL);
    lua_getfield(L, index, "op");
    *operation = (trb_patch_operation){
        .kind = (trb_patch_kind)luaL_checkoption(L, -1, NULL, trb_patch_kind_names),
        .path = trb_lua_text_field(L, index, "path"),
        .from = trb_lua_text_field(L, index, "from"),
    };
    lua_getfield(L, index, "value");
    return lua_isnil(L, -1) ? TRB_OK
                            : trb_lua_encode_aside(request, lua_gettop(L), &operation->value);
}

static trb_status take_parameters(const trb_lua_request *request, int list,
                                  trb_predicate *predicate) {
    lua_State *L = request->L;
    predicate->parameter_count = lua_rawlen(L, list);
    trb_parameter *parameters =
        lua_newuserdatauv(L, predicate->parameter_count * sizeof *parameters, 0);
    predicate->parameters = parameters;
    for (size_t i = 0; i < predicate->parameter_count; i++) {
        lua_rawgeti(L, list, (int)i + 1);
        int entry = lua_gettop(L);
        parameters[i].name = trb_lua_text_field(L, entry, "name");
        lua_getfield(L, entry, "value");
        TRB_TRY(trb_lua_encode_aside(request, entry + 1, &parameters[i].value));
    }
    return TRB_OK;
}

static trb_status write_patch(trb_lua_request *request) {
    lua_State *L = request->L;
    trb_patch_operation operations[TRB_MAX_PATCH_OPERATIONS];
    TRB_TRY(write_address(request));
    int list = trb_lua_push_request_field(request, "operations");
    trb_patch patch = {
        .operations = operations,
        .count = list ? lua_rawlen(L, list) : 0,
        .predicate = {.clause = trb_lua_request_text(request, "filter_predicate")},
        .must_exist = trb_lua_flag_field(L, request->table, "must_exist"),
    };
    for (size_t i = 0; i < patch.count && i < TRB_COUNT(operations); i++) {
        lua_rawgeti(L, list, (int)i + 1);
        TRB_TRY(take_operation(request, &operations[i]));
    }
    int parameters = trb_lua_push_request_field(request, "parameters");
    if (parameters) TRB_TRY(take_parameters(request, parameters, &patch.predicate));
    return trb_patch_write(&patch, trb_exchange_body(request->exchange, 0), request->error);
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
    {"create_item", TRB_CREATE_ITEM, write_item, trb_lua_read_json, NULL},
    {"upsert_item", TRB_UPSERT_ITEM, write_item, trb_lua_read_json, NULL},
    {"replace_item", TRB_REPLACE_ITEM, write_item, trb_lua_read_json, NULL},
    {"patch_item", TRB_PATCH_ITEM, write_patch, trb_lua_read_json, NULL},
    {"delete_item", TRB_DELETE_ITEM, write_address, trb_lua_read_one, trb_lua_push_zero},
    {"query", TRB_QUERY, trb_lua_write_query, read_page, NULL},
    {0},
};
