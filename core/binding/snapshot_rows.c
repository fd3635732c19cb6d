/* Requests about snapshots, which are documents of the .NET provider. */
#include "binding/keys.h"
#include "binding/request.h"
#include "cosmos/batch.h"
#include "model/document.h"
#include "support/base64.h"

enum {
    ROOM_FOR_DOCUMENT_FIELDS = 1024,
    /* libcurl sends a body of up to 64 KiB in one write with its head, if it has all of it. */
    LARGEST_INLINE_PAYLOAD = 46 * 1024,
};

static const trb_lua_key *key_of(const trb_lua_request *request) {
    const trb_lua_key *key =
        trb_lua_object_field(request->L, request->table, "key", TRB_LUA_SNAPSHOT_KEY);
    luaL_argcheck(request->L, key, request->table, "the request has no key");
    return key;
}

static trb_status write_layout(trb_lua_request *request) {
    bool create = trb_lua_flag_field(request->L, request->table, "create");
    return trb_lua_write_layout(request,
                                (trb_layout){.create_database = create,
                                             .create_container = create,
                                             .partition_key_path = TRB_TEXT(TRB_SNAPSHOT_KEY_PATH),
                                             .unindexed_path = TRB_TEXT(TRB_SNAPSHOT_DATA_PATH)});
}

static trb_status write_address(trb_lua_request *request) {
    const trb_lua_key *key = key_of(request);
    request->operation.item_id = trb_text_of_integer(key->key.version, &request->id);
    request->operation.partition_key = key->stream;
    return TRB_OK;
}

static trb_status write_document(trb_lua_request *request) {
    TRB_TRY(write_address(request));
    request->operation.minimal_reply = true;
    int document = trb_lua_push_request_field(request, "document");
    trb_envelope envelope = trb_lua_read_envelope(request->L, document);
    size_t size = ROOM_FOR_DOCUMENT_FIELDS, *gap = NULL;
    if (envelope.data.size > LARGEST_INLINE_PAYLOAD) {
        lua_getfield(request->L, document, "data");
        request->operation.payload = envelope.data = trb_lua_check_text(request->L, -1);
        *request->pinned = luaL_ref(request->L, LUA_REGISTRYINDEX);
        gap = &request->operation.payload_at;
    } else {
        size += trb_base64_size(envelope.data.size);
    }
    return trb_document_write(&key_of(request)->key, &envelope,
                              trb_exchange_body(request->exchange, size), gap, request->error);
}

static trb_status write_deletions(trb_lua_request *request) {
    lua_State *L = request->L;
    size_t count;
    TRB_TRY(trb_lua_write_partition_key(request));
    const int64_t *versions =
        trb_lua_push_integers(L, trb_lua_push_request_field(request, "versions"), &count);
    luaL_argcheck(L, count <= TRB_MAX_BATCH, request->table, "too many deletions");
    int etags = trb_lua_push_request_field(request, "etags");
    trb_batch batch = trb_lua_begin_batch(request);
    for (size_t i = 0; i < count; i++) {
        trb_digits id;
        trb_batch_operation deletion = {.type = TRB_TEXT("Delete"),
                                        .id = trb_text_of_integer(versions[i], &id)};
        if (etags) {
            lua_rawgeti(L, etags, (int)i + 1);
            deletion.if_match = trb_lua_optional_text(L, -1);
            lua_pop(L, 1);
        }
        TRB_TRY(trb_batch_add(&batch, deletion, request->error));
    }
    return TRB_OK;
}

static trb_status parse(trb_lua_request *request, trb_text stream, trb_document_reading how,
                        trb_document *document) {
    return trb_document_read(&trb_exchange_reply(request->exchange)->body, stream, how, document,
                             request->error);
}

static trb_status push_document(trb_lua_request *request, trb_text stream,
                                trb_document_reading how) {
    trb_document document;
    TRB_TRY(parse(request, stream, how, &document));
    if (!document.found) {
        lua_pushnil(request->L);
        return TRB_OK;
    }
    TRB_TRY(trb_lua_push_stored(request->L, document.version, &document.envelope, document.etag,
                                document.modified_at, request->error));
    trb_lua_set_text(request->L, "reducers_hash", document.reducers_hash);
    return TRB_OK;
}

static trb_status read_document(trb_lua_request *request) {
    if (!trb_lua_is_unchanged(request))
        return push_document(request, key_of(request)->stream, TRB_WHOLE_DOCUMENT);
    lua_pushboolean(request->L, false);
    return TRB_OK;
}

static trb_status read_first_of_page(trb_lua_request *request) {
    lua_createtable(request->L, 0, 2);
    TRB_TRY(
        push_document(request, trb_lua_request_text(request, "partition_key"), TRB_FIRST_OF_PAGE));
    lua_setfield(request->L, -2, "document");
    trb_lua_set_text(request->L, "continuation",
                     trb_exchange_response(request->exchange)->continuation);
    return TRB_OK;
}

static trb_status read_owner(trb_lua_request *request) {
    trb_document document;
    TRB_TRY(parse(request, key_of(request)->stream, TRB_OWNER_AND_ETAG, &document));
    lua_newtable(request->L);
    trb_lua_set_text(request->L, "etag", document.found ? document.etag : TRB_NO_TEXT);
    lua_pushboolean(request->L, document.is_foreign);
    lua_setfield(request->L, -2, "foreign");
    return TRB_OK;
}

static trb_status read_etag(trb_lua_request *request) {
    trb_text etag = trb_exchange_response(request->exchange)->etag;
    lua_pushlstring(request->L, etag.data, etag.size);
    return TRB_OK;
}

static trb_status read_deletions(trb_lua_request *request) {
    lua_State *L = request->L;
    bool deleted[TRB_MAX_BATCH];
    size_t count;
    TRB_TRY(trb_lua_read_batch(request, "versions", deleted, &count));
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushboolean(L, deleted[i]);
        lua_rawseti(L, -2, (int)i + 1);
    }
    lua_pushboolean(L, trb_exchange_outcome(request->exchange)->maybe_applied);
    lua_setfield(L, -2, "resent");
    return TRB_OK;
}

const trb_lua_row trb_lua_snapshot_rows[] = {
    {"read_snapshot", TRB_READ_ITEM, write_address, read_document, lua_pushnil},
    {"create_snapshot", TRB_CREATE_ITEM, write_document, read_etag, NULL},
    {"upsert_snapshot", TRB_UPSERT_ITEM, write_document, read_etag, NULL},
    {"replace_snapshot", TRB_REPLACE_ITEM, write_document, read_etag, NULL},
    {"delete_snapshot", TRB_DELETE_ITEM, write_address, trb_lua_read_one, trb_lua_push_zero},
    {"delete_snapshots", TRB_DELETE_BATCH, write_deletions, read_deletions, NULL},
    {"query_snapshot", TRB_QUERY, trb_lua_write_query, read_first_of_page, NULL},
    {"read_snapshot_owner", TRB_READ_ITEM, write_address, read_owner, lua_pushnil},
    {"ensure_snapshots", TRB_READ_CONTAINER, write_layout, trb_lua_read_true, NULL},
    {0},
};
