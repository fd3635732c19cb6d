#include "binding/keys.h"

#include "binding/module.h"

trb_status trb_lua_push_version(lua_State *L, int64_t version, trb_error *error) {
    if (trb_lua_push_integer(L, version)) return TRB_OK;
    return TRB_FAIL(error, TRB_TOO_LARGE,
                    "version %lld is 2^53 or more, which needs the integers of Lua 5.4",
                    (long long)version);
}

int64_t *trb_lua_push_integers(lua_State *L, int index, size_t *count) {
    luaL_checktype(L, index, LUA_TTABLE);
    *count = lua_rawlen(L, index);
    int64_t *integers = lua_newuserdatauv(L, *count * sizeof *integers, 0);
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, index, (int)i + 1);
        luaL_argcheck(L, trb_lua_to_integer(L, -1, &integers[i]), index,
                      "list of whole numbers expected");
        lua_pop(L, 1);
    }
    return integers;
}

trb_envelope trb_lua_read_envelope(lua_State *L, int index) {
    trb_envelope envelope = {trb_lua_text_field(L, index, "data"),
                             trb_lua_text_field(L, index, "data_content_type"), 0};
    lua_getfield(L, index, "data_size_bytes");
    luaL_argcheck(L,
                  envelope.data.data && envelope.content_type.data &&
                      trb_lua_to_integer(L, -1, &envelope.size_bytes),
                  index, "envelope expected");
    lua_pop(L, 1);
    return envelope;
}

trb_status trb_lua_push_stored(lua_State *L, int64_t version, const trb_envelope *envelope,
                               trb_text etag, int64_t modified_at, trb_error *error) {
    lua_createtable(L, 0, 8);
    TRB_TRY(trb_lua_push_version(L, version, error));
    lua_setfield(L, -2, "version");
    trb_lua_set_text(L, "data", envelope->data);
    trb_lua_set_text(L, "data_content_type", envelope->content_type);
    trb_lua_set_integer(L, "data_size_bytes", envelope->size_bytes);
    trb_lua_set_text(L, "etag", etag);
    trb_lua_set_integer(L, "modified_at", modified_at);
    return TRB_OK;
}

static int push_key(lua_State *L, const trb_stream_key *stream, int64_t version, const char *type) {
    size_t size = trb_stream_key_size(stream);
    trb_lua_key *made = trb_lua_push_object(L, sizeof *made + size, type);
    trb_stream_key_format(stream, made->storage);
    made->stream = (trb_text){made->storage, size};
    made->key.version = version;
    trb_text rest = made->stream;
    for (int part = 0; part < TRB_KEY_PARTS; part++)
        made->key.stream.parts[part] = trb_text_cut(&rest, '|');
    return 1;
}

void trb_lua_push_snapshot_key(lua_State *L, const trb_snapshot_key *key) {
    push_key(L, &key->stream, key->version, TRB_LUA_SNAPSHOT_KEY);
}

static int stream_key(lua_State *L) {
    trb_error error;
    trb_stream_key stream;
    for (int part = 0; part < TRB_KEY_PARTS; part++)
        stream.parts[part] = trb_lua_check_text(L, part + 1);
    TRB_LUA_TRY(trb_stream_key_check(&stream, &error));
    return push_key(L, &stream, 0, TRB_LUA_STREAM_KEY);
}

static int snapshot_key(lua_State *L) {
    const trb_lua_key *stream = luaL_checkudata(L, 1, TRB_LUA_STREAM_KEY);
    int64_t version;
    luaL_checktype(L, 2, LUA_TNUMBER);
    if (trb_lua_to_integer(L, 2, &version) && version >= 0)
        return push_key(L, &stream->key.stream, version, TRB_LUA_SNAPSHOT_KEY);
    trb_error error;
    trb_error_set(
        &error, TRB_ARGUMENT,
        "a version is an integer from 0 to 2^63-1, or a whole float below 2^53, and %s is neither",
        lua_tostring(L, 2));
    return trb_lua_fail(L, &error);
}

static int parse_stream_key(lua_State *L) {
    trb_error error;
    trb_stream_key stream;
    TRB_LUA_TRY(trb_stream_key_parse(trb_lua_check_text(L, 1), &stream, &error));
    return push_key(L, &stream, 0, TRB_LUA_STREAM_KEY);
}

static int parse_snapshot_key(lua_State *L) {
    trb_error error;
    trb_snapshot_key key;
    TRB_LUA_TRY(trb_snapshot_key_parse(trb_lua_check_text(L, 1), &key, &error));
    TRB_LUA_TRY(trb_lua_push_version(L, key.version, &error));
    return push_key(L, &key.stream, key.version, TRB_LUA_SNAPSHOT_KEY);
}

/* (id) -> the version that a document's id spells */
static int parse_version(lua_State *L) {
    trb_error error;
    trb_text id = trb_lua_check_text(L, 1);
    int64_t version;
    if (!trb_version_parse(id, &version))
        TRB_LUA_TRY(TRB_FAIL(&error, TRB_CORRUPT,
                             "a stored snapshot has the id '%.*s', which is not a version",
                             TRB_SHOW(id)));
    TRB_LUA_TRY(trb_lua_push_version(L, version, &error));
    return 1;
}

static int stream_index(lua_State *L) {
    const trb_lua_key *stream = luaL_checkudata(L, 1, TRB_LUA_STREAM_KEY);
    const char *name = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
    if (strcmp(name, "at") == 0) {
        lua_pushvalue(L, lua_upvalueindex(1));
        return 1;
    }
    for (int part = 0; part < TRB_KEY_PARTS; part++) {
        if (strcmp(name, trb_key_part_names[part]) != 0) continue;
        lua_pushlstring(L, stream->key.stream.parts[part].data,
                        stream->key.stream.parts[part].size);
        return 1;
    }
    return 0;
}

static int snapshot_index(lua_State *L) {
    const trb_lua_key *snapshot = luaL_checkudata(L, 1, TRB_LUA_SNAPSHOT_KEY);
    const char *name = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
    if (strcmp(name, "stream") == 0)
        return push_key(L, &snapshot->key.stream, 0, TRB_LUA_STREAM_KEY);
    return strcmp(name, "version") == 0 && trb_lua_push_integer(L, snapshot->key.version);
}

static int stream_to_string(lua_State *L) {
    const trb_lua_key *stream = luaL_checkudata(L, 1, TRB_LUA_STREAM_KEY);
    lua_pushlstring(L, stream->stream.data, stream->stream.size);
    return 1;
}

static int snapshot_to_string(lua_State *L) {
    const trb_lua_key *snapshot = luaL_checkudata(L, 1, TRB_LUA_SNAPSHOT_KEY);
    trb_buffer *text = trb_lua_push_scratch(L);
    trb_snapshot_key_format(&snapshot->key, text);
    return trb_lua_return_buffer(L, text);
}

static int equal(lua_State *L, const char *type) {
    const trb_lua_key *a = luaL_testudata(L, 1, type);
    const trb_lua_key *b = luaL_testudata(L, 2, type);
    lua_pushboolean(L, a && b && a->key.version == b->key.version &&
                           trb_text_equal(a->stream, b->stream));
    return 1;
}

static int streams_equal(lua_State *L) { return equal(L, TRB_LUA_STREAM_KEY); }

static int snapshots_equal(lua_State *L) { return equal(L, TRB_LUA_SNAPSHOT_KEY); }

static int refuse_change(lua_State *L) { return luaL_error(L, "keys are immutable"); }

void trb_lua_open_keys(lua_State *L) {
    static const luaL_Reg stream_methods[] = {{"__tostring", stream_to_string},
                                              {"__eq", streams_equal},
                                              {"__newindex", refuse_change},
                                              {NULL, NULL}};
    static const luaL_Reg snapshot_methods[] = {{"__index", snapshot_index},
                                                {"__tostring", snapshot_to_string},
                                                {"__eq", snapshots_equal},
                                                {"__newindex", refuse_change},
                                                {NULL, NULL}};
    static const luaL_Reg functions[] = {{"stream_key", stream_key},
                                         {"snapshot_key", snapshot_key},
                                         {"parse_stream_key", parse_stream_key},
                                         {"parse_snapshot_key", parse_snapshot_key},
                                         {"parse_version", parse_version},
                                         {NULL, NULL}};
    trb_lua_define_type(L, TRB_LUA_SNAPSHOT_KEY, snapshot_methods);
    trb_lua_define_type(L, TRB_LUA_STREAM_KEY, stream_methods);
    luaL_getmetatable(L, TRB_LUA_STREAM_KEY);
    lua_pushcfunction(L, snapshot_key);
    lua_pushcclosure(L, stream_index, 1);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
    luaL_setfuncs(L, functions, 0);
}
