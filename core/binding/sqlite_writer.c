#include "binding/sqlite_writer.h"

#include "binding/keys.h"
#include "model/document.h"
#include "sqlite/writer.h"

#define WRITER "tributary.sqlite.writer"
#define JOB "tributary.sqlite.job"

typedef struct {
    trb_writer *handle;
} writer_box;

typedef struct {
    trb_job *handle;
} job_box;

trb_status trb_lua_read_write_order(lua_State *L, trb_job_order *order, trb_error *error) {
    const trb_lua_key *key = luaL_checkudata(L, 3, TRB_LUA_SNAPSHOT_KEY);
    *order = (trb_job_order){.kind = TRB_JOB_WRITE,
                             .stream = key->stream,
                             .versions = &key->key.version,
                             .count = 1,
                             .envelope = trb_lua_read_envelope(L, 4),
                             .condition = {lua_toboolean(L, 5), trb_lua_optional_text(L, 6)}};
    /* What is stored here can always move to Cosmos. */
    TRB_TRY(trb_document_check(&key->key, &order->envelope, error));
    /* Not on a writer's thread, which may still run while `exit` tears OpenSSL down. */
    return trb_sqlite_make_etag(order->etag, error);
}

trb_job_order trb_lua_read_delete_order(lua_State *L) {
    const trb_lua_key *stream = luaL_checkudata(L, 3, TRB_LUA_STREAM_KEY);
    trb_job_order order = {.kind = TRB_JOB_DELETE,
                           .stream = stream->stream,
                           .condition.if_match = trb_lua_optional_text(L, 5)};
    order.versions = trb_lua_push_integers(L, 4, &order.count);
    return order;
}

void trb_lua_push_deletion(lua_State *L, const trb_sqlite_deletion *done) {
    lua_createtable(L, 0, 2);
    trb_lua_set_integer(L, "handled", (int64_t)done->handled);
    trb_lua_set_integer(L, "removed", (int64_t)done->removed);
}

static trb_writer *check_writer(lua_State *L) {
    const writer_box *box = luaL_checkudata(L, 1, WRITER);
    luaL_argcheck(L, box->handle, 1, "the writer is closed");
    return box->handle;
}

static trb_job *check_job(lua_State *L, int index) {
    const job_box *box = luaL_checkudata(L, index, JOB);
    luaL_argcheck(L, box->handle, index, "the job is finished");
    return box->handle;
}

static int submit(lua_State *L, const trb_job_order *order) {
    double timeout = luaL_checknumber(L, 2);
    trb_error error;
    job_box *box = trb_lua_push_object(L, sizeof *box, JOB);
    trb_writer *writer = check_writer(L);
    luaL_argcheck(L, trb_writer_is_running(writer), 1, "the writer is stopped");
    box->handle = trb_job_new(order);
    TRB_LUA_TRY(box->handle ? TRB_OK : TRB_OUT_OF_MEMORY(&error));
    trb_writer_submit(writer, box->handle, timeout);
    return 1;
}

/* These five take the seconds to wait for a lock first, and give a job. The first three then take
 * what the database's methods of the same names do. */

static int submit_write(lua_State *L) {
    trb_error error;
    trb_job_order order;
    TRB_LUA_TRY(trb_lua_read_write_order(L, &order, &error));
    return submit(L, &order);
}

static int submit_delete(lua_State *L) {
    trb_job_order order = trb_lua_read_delete_order(L);
    return submit(L, &order);
}

static int submit_add_feed(lua_State *L) {
    return submit(L, &(trb_job_order){.kind = TRB_JOB_ADD_FEED});
}

static int submit_create(lua_State *L) {
    return submit(L, &(trb_job_order){.kind = TRB_JOB_CREATE});
}

static int submit_checkpoint(lua_State *L) {
    return submit(L, &(trb_job_order){.kind = TRB_JOB_CHECKPOINT});
}

static int is_running(lua_State *L) {
    const writer_box *box = luaL_checkudata(L, 1, WRITER);
    lua_pushboolean(L, box->handle && trb_writer_is_running(box->handle));
    return 1;
}

static int descriptor(lua_State *L) {
    lua_pushinteger(L, trb_writer_descriptor(check_writer(L)));
    return 1;
}

static int ring(lua_State *L) {
    trb_writer_ring(check_writer(L));
    return 0;
}

static int hush(lua_State *L) {
    trb_writer_hush(check_writer(L));
    return 0;
}

static int await(lua_State *L) {
    trb_writer_await(check_writer(L), check_job(L, 2));
    return 0;
}

static int withdraw(lua_State *L) {
    trb_writer_withdraw(check_writer(L), check_job(L, 2));
    return 0;
}

/* () -> true. It is stopped even if it fails. */
static int stop(lua_State *L) {
    const writer_box *box = luaL_checkudata(L, 1, WRITER);
    trb_error error;
    if (box->handle) TRB_LUA_TRY(trb_writer_stop(box->handle, &error));
    lua_pushboolean(L, true);
    return 1;
}

static int close_writer(lua_State *L) {
    writer_box *box = luaL_checkudata(L, 1, WRITER);
    trb_writer_free(box->handle);
    box->handle = NULL;
    return 0;
}

static int is_done(lua_State *L) {
    const job_box *box = luaL_checkudata(L, 1, JOB);
    lua_pushboolean(L, !box->handle || box->handle->phase == TRB_JOB_DONE);
    return 1;
}

static int release_job(lua_State *L) {
    job_box *box = luaL_checkudata(L, 1, JOB);
    trb_job_release(box->handle);
    box->handle = NULL;
    return 0;
}

/* () -> its result, if it is done; and else nothing. It lets go of the job at once, since the
 * collector does not know how large that is. */
static int finish(lua_State *L) {
    const trb_job *job = check_job(L, 1);
    int results = 1;
    if (job->phase != TRB_JOB_DONE) results = 0;
    else if (job->status != TRB_OK) results = trb_lua_fail(L, &job->error);
    else if (job->order.kind == TRB_JOB_WRITE) lua_pushstring(L, job->order.etag);
    else if (job->order.kind == TRB_JOB_DELETE) trb_lua_push_deletion(L, &job->deletion);
    else lua_pushboolean(L, true);
    release_job(L);
    return results;
}

void trb_lua_define_writer(lua_State *L) {
    static const luaL_Reg writer_methods[] = {{"__gc", close_writer},
                                              {"close", close_writer},
                                              {"stop", stop},
                                              {"write", submit_write},
                                              {"delete", submit_delete},
                                              {"add_feed", submit_add_feed},
                                              {"create", submit_create},
                                              {"checkpoint", submit_checkpoint},
                                              {"is_running", is_running},
                                              {"descriptor", descriptor},
                                              {"ring", ring},
                                              {"hush", hush},
                                              {"await", await},
                                              {"withdraw", withdraw},
                                              {NULL, NULL}};
    static const luaL_Reg job_methods[] = {
        {"__gc", release_job}, {"is_done", is_done}, {"finish", finish}, {NULL, NULL}};
    trb_lua_define_type(L, WRITER, writer_methods);
    trb_lua_define_type(L, JOB, job_methods);
}

bool trb_lua_push_writer(lua_State *L, const char *path, bool owes_checkpoint) {
    writer_box *box = trb_lua_push_object(L, sizeof *box, WRITER);
    box->handle = trb_writer_start(path, owes_checkpoint);
    return box->handle != NULL;
}
