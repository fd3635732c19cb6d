#include "sqlite/file.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "sqlite/access.h"
#include "support/clock.h"

/* "TRIB" */
#define APPLICATION_ID 1414678850
#define FORMAT_VERSION 1
#define QUOTE(number) #number
#define SQL_NUMBER(number) QUOTE(number)

/* Twice the size at which SQLite checkpoints, so that only a log which ran long is cut back. */
#define LOG_BYTES_TO_KEEP 8388608
#define LAST_CHECKPOINT_SECONDS 0.25

enum { MAX_STATEMENTS = 32 };

/* The payload comes last, so that the other columns are read without walking through it. */
static const char schema[] =
    "CREATE TABLE snapshots ("
    "stream TEXT NOT NULL, version INTEGER NOT NULL, etag TEXT NOT NULL, "
    "modified_at INTEGER NOT NULL, content_type TEXT NOT NULL, "
    "size_bytes INTEGER NOT NULL, data BLOB NOT NULL, "
    "PRIMARY KEY (stream, version));"
    "PRAGMA application_id = " SQL_NUMBER(APPLICATION_ID) ";"
                                                          "PRAGMA user_version = " SQL_NUMBER(
                                                              FORMAT_VERSION);

struct trb_sqlite {
    trb_sqlite *next; /* among the open files */
    bool in_memory;
    bool is_writer; /* it owes the file a checkpoint */
    sqlite3 *connection;
    pid_t process;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[MAX_STATEMENTS];
    char path[];
};

/* SQLite keeps one record of its locks for each file and process, and a fork copies that record but
 * not the locks. While any inherited connection is open, a new one would trust it, and write to a
 * log that another process then deletes. So every open file of the process is listed here. */
static trb_sqlite *open_files;
static pthread_mutex_t open_files_lock = PTHREAD_MUTEX_INITIALIZER;

static trb_status meaning_of(const trb_sqlite *store, int result) {
    switch (result & 0xFF) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED: return TRB_TIMEOUT;
    case SQLITE_NOTADB: return TRB_INVALID_OPERATION;
    case SQLITE_CORRUPT: return TRB_CORRUPT;
    case SQLITE_READONLY:
    case SQLITE_PERM: return TRB_FORBIDDEN;
    case SQLITE_CANTOPEN:
        return sqlite3_system_errno(store->connection) == ENOENT ? TRB_NOT_FOUND : TRB_UNAVAILABLE;
    /* The commit is written, and the disk has not said that it holds it. */
    case SQLITE_IOERR: return result == SQLITE_IOERR_FSYNC ? TRB_OUTCOME_UNKNOWN : TRB_UNAVAILABLE;
    default: return TRB_UNAVAILABLE;
    }
}

/* SQLITE_FULL is only for a write that meets ENOSPC: not for a quota, a new file or the -shm. */
static bool is_out_of_space(const trb_sqlite *store, int result) {
    int kind = result & 0xFF;
    /* SQLite does not keep the errno of a write that fails as a statement commits. */
    int cause = result == SQLITE_IOERR_WRITE ? errno : sqlite3_system_errno(store->connection);
    return kind == SQLITE_FULL || ((kind == SQLITE_IOERR || kind == SQLITE_CANTOPEN) &&
                                   (cause == ENOSPC || cause == EDQUOT || cause == EFBIG));
}

trb_status trb_sqlite_judge(const trb_sqlite *store, int result, trb_error *error) {
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return TRB_OK;
    if (result == SQLITE_NOMEM) return TRB_OUT_OF_MEMORY(error);
    trb_status code = meaning_of(store, result);
    if (is_out_of_space(store, result)) {
        trb_error_set(error, code, "%s: the disk is full, or a quota or size limit is reached",
                      store->path);
        error->reason = "disk_full";
        return code;
    }
    const char *problem = code == TRB_NOT_FOUND ? "the file or its folder does not exist"
                                                : sqlite3_errmsg(store->connection);
    bool refused = code == TRB_FORBIDDEN || (result & 0xFF) == SQLITE_CANTOPEN;
    if (refused && trb_sqlite_explain_access(store->path, code, error)) return code;
    trb_error_set(error, code, "%s: %s", store->path, problem);
    error->reason = code == TRB_TIMEOUT ? "locked" : code == TRB_NOT_FOUND ? "container" : NULL;
    return code;
}

trb_status trb_sqlite_prepare(trb_sqlite *store, const char *sql, sqlite3_stmt **statement,
                              trb_error *error) {
    size_t slot = 0;
    while (slot < MAX_STATEMENTS - 1 && store->statements[slot].sql &&
           store->statements[slot].sql != sql)
        slot++;
    if (store->statements[slot].sql != sql) {
        sqlite3_finalize(store->statements[slot].prepared);
        store->statements[slot].sql = NULL;
        TRB_TRY(trb_sqlite_judge(
            store,
            sqlite3_prepare_v2(store->connection, sql, -1, &store->statements[slot].prepared, NULL),
            error));
        store->statements[slot].sql = sql;
    }
    *statement = store->statements[slot].prepared;
    return TRB_OK;
}

trb_status trb_sqlite_prepare_once(trb_sqlite *store, trb_text sql, sqlite3_stmt **statement,
                                   trb_error *error) {
    return trb_sqlite_judge(
        store, sqlite3_prepare_v2(store->connection, sql.data, (int)sql.size, statement, NULL),
        error);
}

trb_status trb_sqlite_execute(trb_sqlite *store, const char *sql, trb_error *error) {
    return trb_sqlite_judge(store, sqlite3_exec(store->connection, sql, NULL, NULL, NULL), error);
}

trb_status trb_sqlite_has_table(trb_sqlite *store, trb_text name, bool *has_table,
                                trb_error *error) {
    sqlite3_stmt *query;
    TRB_TRY(trb_sqlite_prepare(store, "SELECT 1 FROM sqlite_master WHERE name = ?", &query, error));
    trb_sqlite_bind_text(query, 1, name);
    int result = sqlite3_step(query);
    *has_table = result == SQLITE_ROW;
    trb_status status = trb_sqlite_judge(store, result, error);
    sqlite3_reset(query);
    return status;
}

bool trb_sqlite_in_transaction(const trb_sqlite *store) {
    return !sqlite3_get_autocommit(store->connection);
}

trb_status trb_sqlite_end_transaction(trb_sqlite *store, trb_status status, trb_error *error) {
    if (status == TRB_OK) status = trb_sqlite_execute(store, "COMMIT", error);
    if (status != TRB_OK) sqlite3_exec(store->connection, "ROLLBACK", NULL, NULL, NULL);
    return status;
}

static trb_status recognise(trb_sqlite *store, bool *is_empty, trb_error *error) {
    sqlite3_stmt *query;
    TRB_TRY(trb_sqlite_prepare(store,
                               "SELECT application_id, user_version, (SELECT count(*) FROM "
                               "sqlite_master) FROM pragma_application_id, pragma_user_version",
                               &query, error));
    trb_status status = trb_sqlite_judge(store, sqlite3_step(query), error);
    int application = sqlite3_column_int(query, 0);
    int version = sqlite3_column_int(query, 1);
    *is_empty = application == 0 && version == 0 && sqlite3_column_int(query, 2) == 0;
    sqlite3_reset(query);
    if (status != TRB_OK || *is_empty) return status;
    if (application != APPLICATION_ID || version < 1)
        return TRB_FAIL(error, TRB_INVALID_OPERATION,
                        "%s is a SQLite file of another program, and was left as it is",
                        store->path);
    if (version > FORMAT_VERSION)
        return TRB_FAIL(
            error, TRB_INVALID_OPERATION,
            "%s has format version %d, and this release reads up to %d: upgrade Tributary",
            store->path, version, FORMAT_VERSION);
    return TRB_OK;
}

/* Two processes that both switch to the write-ahead log can deadlock, and then SQLite turns one
 * away without waiting. */
static trb_status use_write_ahead_log(trb_sqlite *store, double deadline, trb_error *error) {
    trb_status status;
    while ((status = trb_sqlite_execute(store, "PRAGMA journal_mode = WAL", error)) ==
               TRB_TIMEOUT &&
           trb_clock_monotonic() < deadline)
        trb_clock_sleep(0.002);
    return status;
}

/* It looks again under the write lock, since another process may have come first. */
static trb_status create_schema(trb_sqlite *store, double deadline, trb_error *error) {
    bool is_empty;
    TRB_TRY(use_write_ahead_log(store, deadline, error));
    TRB_TRY(trb_sqlite_execute(store, "BEGIN IMMEDIATE", error));
    trb_status status = recognise(store, &is_empty, error);
    if (status == TRB_OK && is_empty) status = trb_sqlite_execute(store, schema, error);
    return trb_sqlite_end_transaction(store, status, error);
}

/* On closing, SQLite removes the log unless another process has a lock on the file. But POSIX drops
 * a process's locks when it closes any descriptor of that file, as after an io.open, and that
 * process would go on writing to a log that is gone. */
static void never_remove_log(trb_sqlite *store) {
    sqlite3_db_config(store->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
}

static trb_status set_up(trb_sqlite *store, bool create, double timeout, trb_error *error) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0);
    double deadline = trb_clock_monotonic() + timeout;
    bool is_empty;
    TRB_TRY(trb_sqlite_judge(store, sqlite3_open_v2(store->path, &store->connection, flags, NULL),
                             error));
    sqlite3_extended_result_codes(store->connection, true);
    trb_sqlite_set_timeout(store, timeout);
    never_remove_log(store);
    TRB_TRY(recognise(store, &is_empty, error));
    TRB_TRY(trb_sqlite_execute(store,
                               "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; "
                               "PRAGMA journal_size_limit = " SQL_NUMBER(LOG_BYTES_TO_KEEP),
                               error));
    if (!is_empty) return TRB_OK;
    return create ? create_schema(store, deadline, error)
                  : TRB_FAIL(error, TRB_NOT_FOUND, "%s: the file holds no store yet", store->path);
}

static void disconnect(trb_sqlite *store) {
    for (size_t slot = 0; slot < MAX_STATEMENTS; slot++) {
        sqlite3_finalize(store->statements[slot].prepared);
        store->statements[slot].prepared = NULL;
    }
    sqlite3_close(store->connection);
    store->connection = NULL;
}

static void enlist(trb_sqlite *store) {
    pthread_mutex_lock(&open_files_lock);
    for (trb_sqlite *other = open_files; other; other = other->next)
        if (trb_sqlite_is_inherited(other)) disconnect(other);
    store->next = open_files;
    open_files = store;
    pthread_mutex_unlock(&open_files_lock);
}

trb_status trb_sqlite_open(const char *path, bool create, double timeout, trb_sqlite **store,
                           trb_error *error) {
    size_t path_size = strlen(path) + 1;
    trb_sqlite *made = calloc(1, sizeof *made + path_size);
    if (!made) return TRB_OUT_OF_MEMORY(error);
    memcpy(made->path, path, path_size);
    made->process = getpid();
    made->in_memory = strcmp(path, ":memory:") == 0;
    enlist(made);
    trb_status status = set_up(made, create, timeout, error);
    if (status == TRB_OK) *store = made;
    else trb_sqlite_close(made);
    return status;
}

bool trb_sqlite_is_inherited(const trb_sqlite *store) {
    return !store->in_memory && store->process != getpid();
}

void trb_sqlite_note_writer(trb_sqlite *store) { store->is_writer = true; }

bool trb_sqlite_is_writer(const trb_sqlite *store) { return store->is_writer; }

void trb_sqlite_forget_writer(trb_sqlite *store) { store->is_writer = false; }

const char *trb_sqlite_full_path(const trb_sqlite *store) {
    return sqlite3_db_filename(store->connection, "main");
}

trb_status trb_sqlite_finish(trb_sqlite *store, trb_error *error) {
    /* A child holds none of its parent's locks, so it must leave the log alone. */
    if (!store || !store->is_writer || trb_sqlite_is_inherited(store)) return TRB_OK;
    trb_sqlite_set_timeout(store, LAST_CHECKPOINT_SECONDS);
    trb_status status = trb_sqlite_execute(store, "PRAGMA wal_checkpoint(TRUNCATE)", error);
    if (status == TRB_OK || status == TRB_TIMEOUT) return TRB_OK;
    const char *reason = error->reason;
    status = status == TRB_OUTCOME_UNKNOWN ? TRB_UNAVAILABLE : status;
    trb_error_set(error, status,
                  "%.700s. What was written is safe in the -wal file beside it, but the file is "
                  "not whole without that: keep the two together",
                  error->message);
    error->reason = reason;
    return status;
}

void trb_sqlite_close(trb_sqlite *store) {
    if (!store) return;
    pthread_mutex_lock(&open_files_lock);
    trb_sqlite **link = &open_files;
    while (*link != store) link = &(*link)->next;
    *link = store->next;
    if (trb_sqlite_is_inherited(store)) disconnect(store);
    pthread_mutex_unlock(&open_files_lock);
    disconnect(store);
    free(store);
}

void trb_sqlite_set_timeout(trb_sqlite *store, double timeout) {
    sqlite3_busy_timeout(store->connection, trb_milliseconds(timeout));
}
