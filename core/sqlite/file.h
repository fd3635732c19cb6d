/* The embedded store's file: opening it, recognising it, and what SQLite's errors mean. */
#ifndef TRB_SQLITE_FILE_H
#define TRB_SQLITE_FILE_H

#include <sqlite3.h>

#include "support/buffer.h"
#include "support/error.h"
#include "support/text.h"

typedef struct trb_sqlite trb_sqlite;

/* A file that is newer, or not ours, is TRB_INVALID_OPERATION and is left as it is. Without
 * `create`, a missing or empty one is TRB_NOT_FOUND. `timeout` is how long to wait for a lock. */
trb_status trb_sqlite_open(const char *path, bool create, double timeout, trb_sqlite **store,
                           trb_error *error);

/* The -wal and -shm files stay. Call `trb_sqlite_finish` first. */
void trb_sqlite_close(trb_sqlite *store);

/* Says that the store is used to write. One that only reads leaves the log to those that do. */
void trb_sqlite_note_writer(trb_sqlite *store);

bool trb_sqlite_is_writer(const trb_sqlite *store);

/* For when another connection has taken over the duty to `finish`. */
void trb_sqlite_forget_writer(trb_sqlite *store);

/* The file's absolute path, which still holds after the process has changed its folder. */
const char *trb_sqlite_full_path(const trb_sqlite *store);

/* Moves a writer's log into the file, and empties it. That another process is still using the log
 * is no failure. `store` may be NULL. */
trb_status trb_sqlite_finish(trb_sqlite *store, trb_error *error);

/* True in a forked child, where the store may only be closed. One in memory is the child's own. */
bool trb_sqlite_is_inherited(const trb_sqlite *store);

void trb_sqlite_set_timeout(trb_sqlite *store, double timeout);

/* The statement for `sql`, a string literal. The store keeps it; the caller resets it after use. */
trb_status trb_sqlite_prepare(trb_sqlite *store, const char *sql, sqlite3_stmt **statement,
                              trb_error *error);

/* The same for text that was put together. The caller finalizes the statement. */
trb_status trb_sqlite_prepare_once(trb_sqlite *store, trb_text sql, sqlite3_stmt **statement,
                                   trb_error *error);

/* Text is bound without a copy, so binding cannot fail; the caller's text outlives the step. */
static inline void trb_sqlite_bind_text(sqlite3_stmt *statement, int parameter, trb_text text) {
    sqlite3_bind_text64(statement, parameter, text.data, text.size, SQLITE_STATIC, SQLITE_UTF8);
}

/* Valid until the statement's next step. */
static inline trb_text trb_sqlite_column(sqlite3_stmt *statement, int column) {
    const char *bytes = sqlite3_column_blob(statement, column);
    return (trb_text){bytes, bytes ? (size_t)sqlite3_column_bytes(statement, column) : 0};
}

/* Returns how many bytes it added. */
static inline size_t trb_sqlite_add_column(trb_buffer *texts, sqlite3_stmt *statement, int column) {
    trb_text text = trb_sqlite_column(statement, column);
    trb_buffer_add(texts, text);
    return text.size;
}

/* Negative if what is stored is no version. */
static inline int64_t trb_sqlite_version_column(sqlite3_stmt *statement, int column) {
    bool is_integer = sqlite3_column_type(statement, column) == SQLITE_INTEGER;
    return is_integer ? sqlite3_column_int64(statement, column) : -1;
}

/* Ask each time, since another process may add a table, and a rollback take it away. */
trb_status trb_sqlite_has_table(trb_sqlite *store, trb_text name, bool *has_table,
                                trb_error *error);

trb_status trb_sqlite_execute(trb_sqlite *store, const char *sql, trb_error *error);

/* TRB_OK for any of SQLite's good results, and otherwise the failure that `result` stands for. */
trb_status trb_sqlite_judge(const trb_sqlite *store, int result, trb_error *error);

bool trb_sqlite_in_transaction(const trb_sqlite *store);

/* Commits if `status` is TRB_OK, and otherwise rolls back. Returns how it all ended. */
trb_status trb_sqlite_end_transaction(trb_sqlite *store, trb_status status, trb_error *error);

#endif
