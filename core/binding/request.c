/* From a request table to an operation and its body. */
#include "binding/exchange.h"
#include "binding/json.h"
#include "binding/keys.h"
#include "cosmos/batch.h"
#include "cosmos/document.h"
#include "cosmos/patch.h"
#include "support/base64.h"

enum { ROOM_FOR_DOCUMENT_FIELDS = 1024 };

/* Pushes the field, and returns its absolute index; or 0, with nothing pushed, if it is nil. */
static int push_field(lua_State *L, int index, const char *name) {
    luaL_checkstack(L, 4, NULL);
    lua_getfield(L, index, name);
    if (!lua_isnil(L, -1)) return lua_gettop(L);
    lua_pop(L, 1);
    return 0;
}

static int64_t integer_field(lua_State *L, int index, const char *name) {
    int64_t value = 0;
    lua_getfield(L, index, name);
    (void)trb_lua_to_integer(L, -1, &value);
    lua_pop(L, 1);
    return value;
}

/* The text lives in a buffer that stays on the stack. */
static trb_status encode_aside(lua_State *L, int index, trb_text *json, trb_error *error) {
    luaL_checkstack(L, 4, NULL);
    trb_buffer *buffer = trb_lua_push_scratch(L);
    TRB_TRY(trb_lua_encode_json(L, index, TRB_MAX_DOCUMENT_BYTES, buffer, error));
    *json = trb_buffer_text(buffer);
    return TRB_OK;
}

static trb_status read_patch_operation(lua_State *L, int index, trb_patch_operation *operation,
                                       trb_error *error) {
    lua_getfield(L, index, "op");
    *operation = (trb_patch_operation){
        .kind = (trb_patch_kind)luaL_checkoption(L, -1, NULL, trb_patch_kind_names),
        .path = trb_lua_text_field(L, index, "path"),
        .from = trb_lua_text_field(L, index, "from"),
    };
    int value = push_field(L, index, "value");
    return value ? encode_aside(L, value, &operation->value, error) : TRB_OK;
}

static trb_status read_parameters(lua_State *L, int list, trb_predicate *predicate,
                                  trb_error *error) {
    predicate->parameter_count = lua_rawlen(L, list);
    trb_parameter *parameters =
        lua_newuserdatauv(L, predicate->parameter_count * sizeof *parameters, 0);
    predicate->parameters = parameters;
    for (size_t i = 0; i < predicate->parameter_count; i++) {
        lua_rawgeti(L, list, (int)i + 1);
        int entry = lua_gettop(L);
        parameters[i].name = trb_lua_text_field(L, entry, "name");
        lua_getfield(L, entry, "value");
        TRB_TRY(encode_aside(L, entry + 1, &parameters[i].value, error));
    }
    return TRB_OK;
}

static trb_status write_patch(lua_State *L, int index, trb_buffer *body, trb_error *error) {
    trb_patch_operation operations[TRB_MAX_PATCH_OPERATIONS];
    int list = push_field(L, index, "operations");
    trb_patch patch = {
        .operations = operations,
        .count = list ? lua_rawlen(L, list) : 0,
        .predicate = {.clause = trb_lua_text_field(L, index, "filter_predicate")},
        .must_exist = trb_lua_flag_field(L, index, "must_exist"),
    };
    for (size_t i = 0; i < patch.count && i < TRB_COUNT(operations); i++) {
        lua_rawgeti(L, list, (int)i + 1);
        TRB_TRY(read_patch_operation(L, lua_gettop(L), &operations[i], error));
    }
    int parameters = push_field(L, index, "parameters");
    if (parameters) TRB_TRY(read_parameters(L, parameters, &patch.predicate, error));
    return trb_patch_write(&patch, body, error);
}

static trb_status write_batch(lua_State *L, int index, trb_text partition_key, trb_buffer *body,
                              trb_error *error) {
    trb_deletion deletions[TRB_MAX_BATCH];
    size_t count;
    const int64_t *versions = trb_lua_push_integers(L, push_field(L, index, "versions"), &count);
    luaL_argcheck(L, count <= TRB_MAX_BATCH, index, "too many deletions");
    int etags = push_field(L, index, "etags");
    for (size_t i = 0; i < count; i++) {
        deletions[i] = (trb_deletion){versions[i], TRB_NO_TEXT};
        if (!etags) continue;
        lua_rawgeti(L, etags, (int)i + 1);
        deletions[i].if_match = trb_lua_optional_text(L, -1);
        lua_pop(L, 1);
    }
    return trb_batch_write(partition_key, deletions, count, body, error);
}

static trb_status write_body(lua_State *L, int index, const trb_operation *operation,
                             const trb_lua_key *key, trb_exchange *exchange, trb_error *error) {
    if (operation->kind == TRB_PATCH_ITEM)
        return write_patch(L, index, trb_exchange_body(exchange, 0), error);
    if (operation->kind == TRB_DELETE_BATCH)
        return write_batch(L, index, operation->partition_key, trb_exchange_body(exchange, 0),
                           error);
    int value = push_field(L, index, "body");
    if (!value) return TRB_OK;
    if (!key)
        return trb_lua_encode_json(L, value, TRB_MAX_DOCUMENT_BYTES, trb_exchange_body(exchange, 0),
                                   error);
    trb_envelope envelope = trb_lua_read_envelope(L, value);
    return trb_document_write(
        &key->key, &envelope,
        trb_exchange_body(exchange, trb_base64_size(envelope.data.size) + ROOM_FOR_DOCUMENT_FIELDS),
        error);
}

static trb_status read_partition_key(lua_State *L, int index, trb_operation *operation,
                                     trb_error *error) {
    int value = push_field(L, index, "partition_key");
    if (!value) return TRB_OK;
    operation->partition_key_is_json = lua_type(L, value) != LUA_TSTRING;
    if (operation->partition_key_is_json)
        return encode_aside(L, value, &operation->partition_key, error);
    operation->partition_key = trb_lua_check_text(L, value);
    return TRB_OK;
}

static trb_status begin_initializer(lua_State *L, int index, trb_container *container,
                                    trb_lua_exchange *box, trb_error *error) {
    bool for_snapshots = trb_lua_flag_field(L, index, "for_snapshots");
    trb_layout layout = {
        .container = container,
        .database_id = trb_lua_text_field(L, index, "database_id"),
        .create_database = trb_lua_flag_field(L, index, "create_database"),
        .create_container = trb_lua_flag_field(L, index, "create_container"),
        .partition_key_path = for_snapshots ? TRB_TEXT(TRB_SNAPSHOT_KEY_PATH)
                                            : trb_lua_text_field(L, index, "partition_key_path"),
        .unindexed_path = for_snapshots ? TRB_TEXT(TRB_SNAPSHOT_DATA_PATH) : TRB_NO_TEXT,
        .default_ttl = integer_field(L, index, "default_ttl"),
        .throughput = integer_field(L, index, "throughput"),
    };
    return trb_initializer_new(box->exchange, &layout, trb_clock_monotonic(), &box->initializer,
                               error);
}

trb_status trb_lua_begin_request(lua_State *L, int index, trb_lua_exchange *box, trb_error *error) {
    const trb_lua_handle *handle = trb_lua_object_field(L, index, "container", TRB_LUA_CONTAINER);
    luaL_argcheck(L, !handle || handle->account == box->account, index,
                  "container of another account");
    trb_container *container = handle ? handle->container : NULL;
    trb_text name = trb_lua_text_field(L, index, "operation");
    int kind = 0;
    while (kind < TRB_OPERATION_COUNT &&
           !trb_text_equal(name, trb_text_of(trb_operations[kind].name)))
        kind++;
    if (kind == TRB_OPERATION_COUNT) {
        luaL_argcheck(L, trb_text_equal(name, TRB_TEXT("initialize")), index, "unknown operation");
        return begin_initializer(L, index, container, box, error);
    }

    trb_operation operation = {
        .kind = (trb_operation_kind)kind,
        .container = container,
        .if_match = trb_lua_text_field(L, index, "if_match"),
        .session_token = trb_lua_text_field(L, index, "session_token"),
    };
    if (kind == TRB_QUERY) {
        operation.continuation = trb_lua_text_field(L, index, "continuation");
        operation.page_size = integer_field(L, index, "page_size");
    }
    trb_digits id;
    const trb_lua_key *key = trb_lua_object_field(L, index, "key", TRB_LUA_SNAPSHOT_KEY);
    if (key) {
        operation.item_id = trb_text_of_integer(key->key.version, &id);
        operation.partition_key = key->stream;
        operation.minimal_reply = kind != TRB_READ_ITEM && kind != TRB_DELETE_ITEM;
    } else {
        operation.item_id = trb_lua_text_field(L, index, "id");
        TRB_TRY(read_partition_key(L, index, &operation, error));
    }
    TRB_TRY(write_body(L, index, &operation, key, box->exchange, error));
    return trb_exchange_begin(box->exchange, &operation, trb_clock_monotonic(), error);
}
