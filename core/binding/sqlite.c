/* tributary.sqlite.core. Every method takes the seconds that it may wait for a lock first. */
#include <limits.h>
#include <stdlib.h>

#include "binding/keys.h"
#include "binding/sqlite_search.h"
#include "binding/sqlite_writer.h"
#include "sqlite/feed.h"
#include "tributary.h"

#define DATABASE "tributary.sqlite"

/* The file is opened at first use, and again after `close` or a fork. */
typedef struct {
    trb_sqlite *handle;
    char path[];
} database;

static int new_database(lua_State *L) {
    trb_text path = trb_lua_check_text(L, 1);
    database *made = trb_lua_push_object(L, sizeof *made + path.size + 1, DATABASE);
    memcpy(made->path, path.data, path.size);
    return 1;
}

static trb_status let_go(database *box, trb_error *error) {
    trb_status status = trb_sqlite_finish(box->handle, error);
    trb_sqlite_close(box->handle);
    box->handle = NULL;
    return status;
}

/* () -> true. It is closed even if it fails. */
static int close_database(lua_State *L) {
    trb_error error;
    TRB_LUA_TRY(let_go(luaL_checkudata(L, 1, DATABASE), &error));
    lua_pushboolean(L, true);
    return 1;
}

static int collect_database(lua_State *L) {
    trb_error unheard;
    (void)let_go(luaL_checkudata(L, 1, DATABASE), &unheard);
    return 0;
}

static trb_status reach(lua_State *L, bool create, trb_sqlite **handle, trb_error *error) {
    database *box = luaL_checkudata(L, 1, DATABASE);
    double timeout = luaL_checknumber(L, 2);
    if (box->handle && trb_sqlite_is_inherited(box->handle)) TRB_TRY(let_go(box, error));
    if (box->handle) trb_sqlite_set_timeout(box->handle, timeout);
    else TRB_TRY(trb_sqlite_open(box->path, create, timeout, &box->handle, error));
    *handle = box->handle;
    return TRB_OK;
}

/* (create) -> true */
static int open_database(lua_State *L) {
    trb_error error;
    trb_sqlite *handle;
    TRB_LUA_TRY(reach(L, lua_toboolean(L, 3), &handle, &error));
    if (lua_toboolean(L, 3)) trb_sqlite_note_writer(handle);
    lua_pushboolean(L, true);
    return 1;
}

/* (stream, lowest version, highest version or nil) -> the highest snapshot between them, if any */
static int find(lua_State *L) {
    const trb_lua_key *stream = luaL_checkudata(L, 3, TRB_LUA_STREAM_KEY);
    int64_t lowest = luaL_checkinteger(L, 4);
    int64_t highest = lua_isnoneornil(L, 5) ? INT64_MAX : luaL_checkinteger(L, 5);
    trb_error error;
    trb_sqlite *handle;
    trb_sqlite_row row;
    TRB_LUA_TRY(reach(L, false, &handle, &error));
    trb_buffer *storage = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_sqlite_find(handle, stream->stream, lowest, highest, storage, &row, &error));
    if (!row.etag.data) return 0;
    TRB_LUA_TRY(
        trb_lua_push_stored(L, row.version, &row.envelope, row.etag, row.modified_at, &error));
    trb_lua_free_scratch(L, storage);
    return 1;
}

/* (key, envelope, if_absent, if_match) -> etag */
static int write_snapshot(lua_State *L) {
    trb_error error;
    trb_sqlite *handle;
    trb_job_order order;
    TRB_LUA_TRY(trb_lua_read_write_order(L, &order, &error));
    TRB_LUA_TRY(reach(L, false, &handle, &error));
    trb_sqlite_note_writer(handle);
    TRB_LUA_TRY(trb_sqlite_write(handle, order.stream, order.versions[0], &order.envelope,
                                 order.condition, order.etag, &error));
    lua_pushstring(L, order.etag);
    return 1;
}

/* (stream, versions, if_match) -> { handled, removed }, for as many as one step takes */
static int delete_versions(lua_State *L) {
    trb_job_order order = trb_lua_read_delete_order(L);
    trb_sqlite_deletion done;
    trb_error error;
    trb_sqlite *handle;
    TRB_LUA_TRY(reach(L, false, &handle, &error));
    trb_sqlite_note_writer(handle);
    TRB_LUA_TRY(trb_sqlite_execute(handle, "BEGIN IMMEDIATE", &error));
    trb_status status = trb_sqlite_delete(handle, order.stream, order.versions, order.count,
                                          order.condition.if_match, &done, &error);
    TRB_LUA_TRY(trb_sqlite_end_transaction(handle, status, &error));
    trb_lua_push_deletion(L, &done);
    return 1;
}

/* NULL unless this process has opened the file. */
static trb_sqlite *own_handle(const database *box) {
    return box->handle && !trb_sqlite_is_inherited(box->handle) ? box->handle : NULL;
}

/* Without a timeout: () -> whether closing it would checkpoint */
static int owes_checkpoint(lua_State *L) {
    const trb_sqlite *handle = own_handle(luaL_checkudata(L, 1, DATABASE));
    lua_pushboolean(L, handle && trb_sqlite_is_writer(handle));
    return 1;
}

/* Without a timeout: () -> the file's absolute path, without links; or as it was given, if there is
 * no such file */
static int full_path(lua_State *L) {
    const database *box = luaL_checkudata(L, 1, DATABASE);
    const trb_sqlite *handle = own_handle(box);
    char resolved[PATH_MAX];
    if (handle) lua_pushstring(L, trb_sqlite_full_path(handle));
    else lua_pushstring(L, realpath(box->path, resolved) ? resolved : box->path);
    return 1;
}

/* Without a timeout: () -> a writer, which takes over the last checkpoint; or nil */
static int start_writer(lua_State *L) {
    const database *box = luaL_checkudata(L, 1, DATABASE);
    trb_sqlite *handle = own_handle(box);
    const char *path = handle ? trb_sqlite_full_path(handle) : box->path;
    if (!trb_lua_push_writer(L, path, handle && trb_sqlite_is_writer(handle))) return 0;
    if (handle) trb_sqlite_forget_writer(handle);
    return 1;
}

static trb_text take_text(trb_text *texts, size_t size) {
    trb_text taken = {texts->data, size};
    *texts = trb_text_after(*texts, size);
    return taken;
}

/* (text, version or nil) -> some entries of the next stream that has any, with its text as
 * `stream`, and `is_full` if it may have more. With a version it goes on inside the stream `text`;
 * without, it starts after that stream. */
static int list(lua_State *L) {
    trb_text after = trb_lua_check_text(L, 3);
    int64_t after_version = lua_isnoneornil(L, 4) ? INT64_MAX : luaL_checkinteger(L, 4);
    trb_error error;
    trb_sqlite *handle;
    trb_sqlite_run run;
    TRB_LUA_TRY(reach(L, false, &handle, &error));
    trb_buffer *storage = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_sqlite_list(handle, after, after_version, storage, &run, &error));
    trb_text texts = trb_buffer_text(storage);
    lua_createtable(L, (int)run.count, 2);
    trb_lua_set_text(L, "stream", take_text(&texts, run.stream_size));
    lua_pushboolean(L, run.count == TRB_SQLITE_RUN_SIZE);
    lua_setfield(L, -2, "is_full");
    for (size_t i = 0; i < run.count; i++) {
        const trb_sqlite_entry *entry = &run.entries[i];
        lua_createtable(L, 0, 6);
        if (entry->version >= 0) {
            TRB_LUA_TRY(trb_lua_push_version(L, entry->version, &error));
            lua_setfield(L, -2, "version");
        }
        trb_lua_set_integer(L, "modified_at", entry->modified_at);
        trb_lua_set_integer(L, "data_size_bytes", entry->size_bytes);
        trb_lua_set_text(L, "etag", take_text(&texts, entry->etag_size));
        trb_lua_set_text(L, "data_content_type", take_text(&texts, entry->content_type_size));
        lua_rawseti(L, -2, (int)i + 1);
    }
    trb_lua_free_scratch(L, storage);
    return 1;
}

/* (stream key of the type, search, last or nil, limit) -> { found, last, rows as JSON } */
static int search_step(lua_State *L) {
    int64_t limit = luaL_checkinteger(L, 6);
    trb_error error;
    trb_sqlite *handle;
    trb_search search;
    trb_search_step step;
    trb_lua_read_search(L, &search);
    TRB_LUA_TRY(reach(L, false, &handle, &error));
    trb_buffer *rows = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_sqlite_search(handle, &search, limit, rows, &step, &error));
    trb_lua_push_search_step(L, &step);
    trb_lua_set_text(L, "rows", trb_buffer_text(rows));
    trb_lua_free_scratch(L, rows);
    return 1;
}

/* (stream key of the type, search, last or nil) -> { found, last } */
static int count_step(lua_State *L) {
    trb_error error;
    trb_sqlite *handle;
    trb_search search;
    trb_search_step step;
    trb_lua_read_search(L, &search);
    TRB_LUA_TRY(reach(L, false, &handle, &error));
    TRB_LUA_TRY(trb_sqlite_count(handle, &search, &step, &error));
    trb_lua_push_search_step(L, &step);
    return 1;
}

/* () -> true */
static int add_feed(lua_State *L) {
    trb_error error;
    trb_sqlite *handle;
    TRB_LUA_TRY(reach(L, false, &handle, &error));
    trb_sqlite_note_writer(handle);
    TRB_LUA_TRY(trb_sqlite_execute(handle, "BEGIN IMMEDIATE", &error));
    TRB_LUA_TRY(trb_sqlite_end_transaction(handle, trb_sqlite_add_feed(handle, &error), &error));
    lua_pushboolean(L, true);
    return 1;
}

/* () -> { id, sequence, snapshots }, whose id is 0 if the file has no feed */
static int describe_feed(lua_State *L) {
    trb_error error;
    trb_sqlite *handle;
    trb_sqlite_feed feed;
    TRB_LUA_TRY(reach(L, false, &handle, &error));
    TRB_LUA_TRY(trb_sqlite_describe_feed(handle, &feed, &error));
    lua_createtable(L, 0, 3);
    trb_lua_set_integer(L, "id", feed.id);
    trb_lua_set_integer(L, "sequence", feed.sequence);
    trb_lua_set_integer(L, "snapshots", feed.snapshots);
    return 1;
}

/* (limit, sequence, stream or nil, version or nil) -> a list of { stream, version, etag,
 * modified_at, sequence }, with `is_full` if more may follow. A version that is damaged, or that
 * this Lua cannot hold, is left out. */
static int list_changes(lua_State *L) {
    size_t limit = (size_t)luaL_checkinteger(L, 3);
    trb_sqlite_place after = {luaL_checkinteger(L, 4), trb_lua_optional_text(L, 5),
                              lua_isnoneornil(L, 6) ? INT64_MAX : luaL_checkinteger(L, 6)};
    trb_error error;
    trb_sqlite *handle;
    trb_sqlite_changes step;
    TRB_LUA_TRY(reach(L, false, &handle, &error));
    trb_buffer *storage = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_sqlite_list_changes(handle, after, limit, storage, &step, &error));
    trb_text texts = trb_buffer_text(storage);
    lua_createtable(L, (int)step.count, 1);
    lua_pushboolean(L, step.count == limit || step.count == TRB_SQLITE_RUN_SIZE);
    lua_setfield(L, -2, "is_full");
    for (size_t i = 0; i < step.count; i++) {
        const trb_sqlite_change *change = &step.changes[i];
        lua_createtable(L, 0, 5);
        if (change->version >= 0 && trb_lua_push_version(L, change->version, &error) == TRB_OK)
            lua_setfield(L, -2, "version");
        trb_lua_set_integer(L, "sequence", change->sequence);
        trb_lua_set_integer(L, "modified_at", change->modified_at);
        trb_lua_set_text(L, "stream", take_text(&texts, change->stream_size));
        trb_lua_set_text(L, "etag", take_text(&texts, change->etag_size));
        lua_rawseti(L, -2, (int)i + 1);
    }
    trb_lua_free_scratch(L, storage);
    return 1;
}

int luaopen_tributary_sqlite_core(lua_State *L) {
    static const luaL_Reg methods[] = {{"__gc", collect_database},
                                       {"close", close_database},
                                       {"open", open_database},
                                       {"full_path", full_path},
                                       {"find", find},
                                       {"write", write_snapshot},
                                       {"delete", delete_versions},
                                       {"list", list},
                                       {"search", search_step},
                                       {"count", count_step},
                                       {"add_feed", add_feed},
                                       {"describe_feed", describe_feed},
                                       {"list_changes", list_changes},
                                       {"owes_checkpoint", owes_checkpoint},
                                       {"start_writer", start_writer},
                                       {NULL, NULL}};
    trb_lua_define_type(L, DATABASE, methods);
    trb_lua_define_writer(L);
    lua_newtable(L);
    lua_pushcfunction(L, new_database);
    lua_setfield(L, -2, "database");
    return 1;
}
