/* Keys, versions and envelopes as Lua values. */
#ifndef TRB_BINDING_KEYS_H
#define TRB_BINDING_KEYS_H

#include "binding/values.h"
#include "model/envelope.h"
#include "model/key.h"

#define TRB_LUA_STREAM_KEY "tributary.stream_key"
#define TRB_LUA_SNAPSHOT_KEY "tributary.snapshot_key"

/* The userdata of both kinds of key. The parts point into the stream key's text. */
typedef struct {
    trb_snapshot_key key;
    trb_text stream;
    char storage[];
} trb_lua_key;

/* Pushes a version, or fails where this Lua's numbers would round it. */
trb_status trb_lua_push_version(lua_State *L, int64_t version, trb_error *error);

void trb_lua_push_snapshot_key(lua_State *L, const trb_snapshot_key *key);

/* Pushes a userdata that holds the whole numbers of the list at the absolute `index`. */
int64_t *trb_lua_push_integers(lua_State *L, int index, size_t *count);

/* Reads data, data_content_type and data_size_bytes of the table at the absolute `index`. */
trb_envelope trb_lua_read_envelope(lua_State *L, int index);

/* Pushes a table of those three, with etag, modified_at and version; or fails as a version can. */
trb_status trb_lua_push_stored(lua_State *L, int64_t version, const trb_envelope *envelope,
                               trb_text etag, int64_t modified_at, trb_error *error);

#endif
