/* A SQLite file's writer and its jobs, for Lua; and what a change takes and gives on any thread. */
#ifndef TRB_BINDING_SQLITE_WRITER_H
#define TRB_BINDING_SQLITE_WRITER_H

#include "binding/values.h"
#include "sqlite/job.h"

/* These read a method's arguments from the third on. The order borrows from the stack. */
trb_status trb_lua_read_write_order(lua_State *L, trb_job_order *order, trb_error *error);
trb_job_order trb_lua_read_delete_order(lua_State *L);

void trb_lua_push_deletion(lua_State *L, const trb_sqlite_deletion *done);

void trb_lua_define_writer(lua_State *L);

/* False if it could not be started. What it pushed is then of no use. */
bool trb_lua_push_writer(lua_State *L, const char *path, bool owes_checkpoint);

#endif
