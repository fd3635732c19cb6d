#include "binding/patch.h"

#include "cosmos/patch.h"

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

trb_status trb_lua_write_patch(const trb_lua_request *request, trb_buffer *out) {
    lua_State *L = request->L;
    trb_patch_operation operations[TRB_MAX_PATCH_OPERATIONS];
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
    return trb_patch_write(&patch, out, request->error);
}
