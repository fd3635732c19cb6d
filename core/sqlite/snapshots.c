#include "sqlite/snapshots.h"

#include <openssl/rand.h>
#include <stdio.h>

#include "sqlite/indexes.h"
#include "support/clock.h"

#define THE_SNAPSHOT " WHERE stream = ?1 AND version = ?2"
#define UNLESS_STALE " AND ?3 IN (etag, '*')"
#define COLUMNS "(etag, modified_at, content_type, size_bytes, data)"
#define NEW_ROW " INTO snapshots VALUES (?1, ?2, ?4, ?5, ?6, ?7, ?8)"
#define ENTRIES(condition)                                                                         \
    "SELECT stream, version, modified_at, size_bytes, etag, content_type FROM snapshots "          \
    "WHERE " condition " ORDER BY stream, version"

static trb_status prepare_for(trb_sqlite *store, const char *sql, trb_text stream, int64_t version,
                              sqlite3_stmt **statement, trb_error *error) {
    TRB_TRY(trb_sqlite_prepare(store, sql, statement, error));
    trb_sqlite_bind_text(*statement, 1, stream);
    sqlite3_bind_int64(*statement, 2, version);
    return TRB_OK;
}

static trb_status run_change(trb_sqlite *store, sqlite3_stmt *statement, bool *changed,
                             trb_error *error) {
    trb_status status = trb_sqlite_judge(store, sqlite3_step(statement), error);
    *changed = status == TRB_OK && sqlite3_changes(sqlite3_db_handle(statement)) > 0;
    sqlite3_reset(statement);
    return status;
}

static trb_status copy_row(sqlite3_stmt *query, trb_text stream, trb_buffer *storage,
                           trb_sqlite_row *row, trb_error *error) {
    static const int types[] = {SQLITE_TEXT,    SQLITE_TEXT,    SQLITE_BLOB,
                                SQLITE_INTEGER, SQLITE_INTEGER, SQLITE_INTEGER};
    for (int column = 0; column < (int)TRB_COUNT(types); column++)
        if (sqlite3_column_type(query, column) != types[column])
            return TRB_FAIL(error, TRB_CORRUPT,
                            "a stored snapshot of '%.*s' is damaged: its '%s' has the wrong type",
                            TRB_SHOW(stream), sqlite3_column_name(query, column));

    trb_text *texts[] = {&row->etag, &row->envelope.content_type, &row->envelope.data};
    size_t total = 0;
    for (int column = 0; column < (int)TRB_COUNT(texts); column++)
        total += (size_t)sqlite3_column_bytes(query, column);
    if (!trb_buffer_reserve(storage, total)) return TRB_OUT_OF_MEMORY(error);
    for (int column = 0; column < (int)TRB_COUNT(texts); column++) {
        trb_text text = trb_sqlite_column(query, column);
        *texts[column] = (trb_text){storage->data + storage->size, text.size};
        trb_buffer_add(storage, text);
    }
    row->version = sqlite3_column_int64(query, 3);
    row->modified_at = sqlite3_column_int64(query, 4);
    row->envelope.size_bytes = sqlite3_column_int64(query, 5);
    return sqlite3_errcode(sqlite3_db_handle(query)) == SQLITE_NOMEM ? TRB_OUT_OF_MEMORY(error)
                                                                     : TRB_OK;
}

trb_status trb_sqlite_find(trb_sqlite *store, trb_text stream, int64_t lowest, int64_t highest,
                           trb_buffer *storage, trb_sqlite_row *row, trb_error *error) {
    static const char sql[] =
        "SELECT etag, content_type, data, version, modified_at, size_bytes FROM snapshots "
        "WHERE stream = ?1 AND version BETWEEN ?2 AND ?3 ORDER BY version DESC LIMIT 1";
    sqlite3_stmt *query;
    *row = (trb_sqlite_row){0};
    TRB_TRY(prepare_for(store, sql, stream, lowest, &query, error));
    sqlite3_bind_int64(query, 3, highest);
    int result = sqlite3_step(query);
    trb_status status = result == SQLITE_ROW ? copy_row(query, stream, storage, row, error)
                                             : trb_sqlite_judge(store, result, error);
    sqlite3_reset(query);
    return status;
}

/* Random, so that a snapshot which is deleted and written again never has an etag it had before. */
trb_status trb_sqlite_make_etag(char etag[TRB_SQLITE_ETAG_SIZE + 1], trb_error *error) {
    unsigned long long halves[2];
    if (RAND_bytes((unsigned char *)halves, sizeof halves) != 1)
        return TRB_FAIL(error, TRB_UNAVAILABLE, "the system gave no random bytes for an etag");
    (void)snprintf(etag, TRB_SQLITE_ETAG_SIZE + 1, "\"%016llx%016llx\"", halves[0], halves[1]);
    return TRB_OK;
}

static trb_status write_row(trb_sqlite *store, trb_text stream, int64_t version,
                            const trb_envelope *envelope, trb_sqlite_condition condition,
                            trb_text etag, trb_error *error) {
    const char *sql = condition.if_match.data ? "UPDATE snapshots SET " COLUMNS
                                                " = (?4, ?5, ?6, ?7, ?8)" THE_SNAPSHOT UNLESS_STALE
                      : condition.if_absent ? "INSERT" NEW_ROW " ON CONFLICT DO NOTHING"
                                            : "REPLACE" NEW_ROW;
    sqlite3_stmt *statement;
    bool changed;
    TRB_TRY(prepare_for(store, sql, stream, version, &statement, error));
    trb_sqlite_bind_text(statement, 3, condition.if_match);
    trb_sqlite_bind_text(statement, 4, etag);
    sqlite3_bind_int64(statement, 5, trb_clock_now().wall);
    trb_sqlite_bind_text(statement, 6, envelope->content_type);
    sqlite3_bind_int64(statement, 7, envelope->size_bytes);
    sqlite3_bind_blob64(statement, 8, envelope->data.data, envelope->data.size, SQLITE_STATIC);
    TRB_TRY(run_change(store, statement, &changed, error));
    if (changed) return TRB_OK;
    if (condition.if_match.data)
        return TRB_FAIL(error, TRB_PRECONDITION_FAILED,
                        "the etag is stale: the snapshot has changed or was deleted");
    return TRB_FAIL(error, TRB_CONFLICT, "the snapshot already exists");
}

trb_status trb_sqlite_write(trb_sqlite *store, trb_text stream, int64_t version,
                            const trb_envelope *envelope, trb_sqlite_condition condition,
                            const char etag[TRB_SQLITE_ETAG_SIZE + 1], trb_error *error) {
    trb_text new_etag = {etag, TRB_SQLITE_ETAG_SIZE};
    trb_indexed indexed;
    if (!trb_indexed_read(version, envelope, &indexed))
        return write_row(store, stream, version, envelope, condition, new_etag, error);

    bool is_alone = !trb_sqlite_in_transaction(store);
    if (is_alone) TRB_TRY(trb_sqlite_execute(store, "BEGIN IMMEDIATE", error));
    trb_status status = trb_sqlite_expect_etag(store, stream, new_etag, error);
    if (status == TRB_OK)
        status = write_row(store, stream, version, envelope, condition, new_etag, error);
    if (status == TRB_OK) status = trb_sqlite_index(store, stream, new_etag, &indexed, error);
    return is_alone ? trb_sqlite_end_transaction(store, status, error) : status;
}

static trb_status delete_one(trb_sqlite *store, trb_text stream, int64_t version, trb_text if_match,
                             trb_sqlite_deletion *done, trb_error *error) {
    sqlite3_stmt *statement;
    bool changed;
    TRB_TRY(prepare_for(store, "SELECT length(data) FROM snapshots" THE_SNAPSHOT, stream, version,
                        &statement, error));
    int result = sqlite3_step(statement);
    trb_status status = trb_sqlite_judge(store, result, error);
    if (result == SQLITE_ROW) done->bytes += sqlite3_column_int64(statement, 0);
    sqlite3_reset(statement);
    if (result != SQLITE_ROW) return status;

    TRB_TRY(prepare_for(store, "DELETE FROM snapshots" THE_SNAPSHOT UNLESS_STALE, stream, version,
                        &statement, error));
    trb_sqlite_bind_text(statement, 3, if_match.data ? if_match : TRB_TEXT("*"));
    TRB_TRY(run_change(store, statement, &changed, error));
    if (!changed)
        return TRB_FAIL(error, TRB_PRECONDITION_FAILED,
                        "the etag is stale: the snapshot has changed");
    done->removed++;
    return TRB_OK;
}

trb_status trb_sqlite_delete(trb_sqlite *store, trb_text stream, const int64_t *versions,
                             size_t count, trb_text if_match, trb_sqlite_deletion *done,
                             trb_error *error) {
    trb_status status = TRB_OK;
    *done = (trb_sqlite_deletion){0};
    while (status == TRB_OK && done->handled < count && done->bytes < TRB_SQLITE_DELETION_BYTES)
        status = delete_one(store, stream, versions[done->handled++], if_match, done, error);
    return status;
}

trb_status trb_sqlite_list(trb_sqlite *store, trb_text after_stream, int64_t after_version,
                           trb_buffer *texts, trb_sqlite_run *run, trb_error *error) {
    /* Past the highest version there can still be damaged ones, which are text. */
    const char *sql = after_version == INT64_MAX ? ENTRIES("stream > ?1")
                                                 : ENTRIES("(stream, version) > (?1, ?2)");
    sqlite3_stmt *query;
    int result = SQLITE_OK;
    run->count = run->stream_size = 0;
    TRB_TRY(prepare_for(store, sql, after_stream, after_version, &query, error));
    while (run->count < TRB_SQLITE_RUN_SIZE && (result = sqlite3_step(query)) == SQLITE_ROW) {
        if (run->count == 0) run->stream_size = trb_sqlite_add_column(texts, query, 0);
        trb_text stream = {trb_buffer_text(texts).data, run->stream_size};
        if (texts->failed || !trb_text_equal(trb_sqlite_column(query, 0), stream)) break;
        trb_sqlite_entry *entry = &run->entries[run->count++];
        entry->version = trb_sqlite_version_column(query, 1);
        entry->modified_at = sqlite3_column_int64(query, 2);
        entry->size_bytes = sqlite3_column_int64(query, 3);
        entry->etag_size = trb_sqlite_add_column(texts, query, 4);
        entry->content_type_size = trb_sqlite_add_column(texts, query, 5);
    }
    trb_status status = trb_sqlite_judge(store, result, error);
    sqlite3_reset(query);
    return status == TRB_OK ? trb_buffer_status(texts, error) : status;
}
