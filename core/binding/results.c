/* From a successful exchange's reply to Lua values. */
#include "binding/exchange.h"
#include "binding/json.h"
#include "binding/keys.h"
#include "cosmos/batch.h"
#include "cosmos/document.h"

typedef enum { NOTHING, ETAG, ITEM, DELETIONS, SNAPSHOT, FIRST_SNAPSHOT, SNAPSHOT_OWNER } reading;

static const char *const reading_names[] = {
    "nothing", "etag", "item", "deletions", "snapshot", "first_snapshot", "snapshot_owner", NULL};

static void push_optional(lua_State *L, trb_text text) {
    if (text.data) lua_pushlstring(L, text.data, text.size);
    else lua_pushnil(L);
}

static trb_status push_item(lua_State *L, trb_buffer *body, bool written, trb_error *error) {
    if (trb_lua_decode_json(L, body, error) == TRB_OK) return TRB_OK;
    if (written)
        return TRB_FAIL(error, TRB_OUTCOME_UNKNOWN,
                        "the write was answered as applied, in a reply that is not JSON: %s",
                        error->message);
    return TRB_FAIL(error, TRB_CORRUPT, "the reply does not decode: %s", error->message);
}

/* One flag for each version of the request: whether it was deleted. `resent` says that an
 * earlier attempt may have deleted them all. */
static trb_status push_deletions(lua_State *L, int index, trb_text body, bool resent,
                                 trb_error *error) {
    bool deleted[TRB_MAX_BATCH];
    lua_getfield(L, index, "versions");
    size_t count = lua_rawlen(L, -1);
    if (count > TRB_MAX_BATCH || !trb_batch_read(body, deleted, count))
        return TRB_FAIL(error, TRB_OUTCOME_UNKNOWN,
                        "the reply to a batch does not list its results");
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushboolean(L, deleted[i]);
        lua_rawseti(L, -2, (int)i + 1);
    }
    lua_pushboolean(L, resent);
    lua_setfield(L, -2, "resent");
    return TRB_OK;
}

/* A table without `etag` stands for no snapshot; `foreign` says that another stream's is there. */
static trb_status push_snapshot(lua_State *L, int index, trb_buffer *body, trb_document_reading how,
                                trb_error *error) {
    const trb_lua_key *key = trb_lua_object_field(L, index, "key", TRB_LUA_SNAPSHOT_KEY);
    trb_document document;
    TRB_TRY(trb_document_read(body,
                              key ? key->stream : trb_lua_text_field(L, index, "partition_key"),
                              how, &document, error));
    if (document.found && how != TRB_OWNER_AND_ETAG) {
        TRB_TRY(trb_lua_push_stored(L, document.version, &document.envelope, document.etag,
                                    document.modified_at, error));
        trb_lua_set_text(L, "reducers_hash", document.reducers_hash);
        return TRB_OK;
    }
    lua_newtable(L);
    trb_lua_set_text(L, "etag", document.found ? document.etag : TRB_NO_TEXT);
    lua_pushboolean(L, document.is_foreign);
    lua_setfield(L, -2, "foreign");
    return TRB_OK;
}

trb_status trb_lua_push_results(lua_State *L, int index, trb_exchange *exchange, trb_error *error) {
    const trb_response *response = trb_exchange_response(exchange);
    const trb_outcome *outcome = trb_exchange_outcome(exchange);
    trb_operation_kind kind = outcome->kind;
    trb_buffer *body = &trb_exchange_reply(exchange)->body;
    lua_getfield(L, index, "reading");
    switch ((reading)luaL_checkoption(L, -1, "nothing", reading_names)) {
    case NOTHING: lua_pushboolean(L, true); break;
    case ETAG: push_optional(L, response->etag); break;
    case ITEM: TRB_TRY(push_item(L, body, trb_operations[kind].effect != TRB_READS, error)); break;
    case DELETIONS:
        TRB_TRY(push_deletions(L, index, trb_buffer_text(body), outcome->maybe_applied, error));
        break;
    case SNAPSHOT: TRB_TRY(push_snapshot(L, index, body, TRB_WHOLE_DOCUMENT, error)); break;
    case FIRST_SNAPSHOT: TRB_TRY(push_snapshot(L, index, body, TRB_FIRST_OF_PAGE, error)); break;
    case SNAPSHOT_OWNER: TRB_TRY(push_snapshot(L, index, body, TRB_OWNER_AND_ETAG, error)); break;
    }
    push_optional(L, kind == TRB_READ_ACCOUNT ? response->date : response->continuation);
    return TRB_OK;
}
