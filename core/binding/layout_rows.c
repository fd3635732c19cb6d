/* Requests about the account, its databases and its containers. */
#include "binding/request.h"

static trb_status write_database(trb_lua_request *request) {
    return trb_lua_write_layout(
        request,
        (trb_layout){.database_id = trb_lua_request_text(request, "id"), .create_database = true});
}

static trb_status write_container(trb_lua_request *request) {
    return trb_lua_write_layout(
        request,
        (trb_layout){.create_container = true,
                     .partition_key_path = trb_lua_request_text(request, "partition_key_path"),
                     .policies = trb_lua_request_text(request, "policies"),
                     .default_ttl = trb_lua_request_integer(request, "default_ttl")});
}

static trb_status read_account(trb_lua_request *request) {
    TRB_TRY(trb_lua_read_json(request));
    if (lua_istable(request->L, -1))
        trb_lua_set_text(request->L, "server_date", trb_exchange_response(request->exchange)->date);
    return TRB_OK;
}

const trb_lua_row trb_lua_layout_rows[] = {
    {"read_account", TRB_READ_ACCOUNT, NULL, read_account, NULL},
    {"read_container", TRB_READ_CONTAINER, NULL, trb_lua_read_json, NULL},
    {"ensure_database", TRB_READ_DATABASE, write_database, trb_lua_read_true, NULL},
    {"ensure_container", TRB_READ_CONTAINER, write_container, trb_lua_read_true, NULL},
    {0},
};
