#include "sqlite/feed.h"

#define NOTE_WRITE                                                                                 \
    " ON snapshots BEGIN UPDATE feed SET sequence = sequence + 1; "                                \
    "INSERT INTO changes VALUES ((SELECT sequence FROM feed), NEW.stream, NEW.version) "           \
    "ON CONFLICT (stream, version) DO UPDATE SET sequence = excluded.sequence; END;"
#define CHANGES_FROM "SELECT stream, etag, version, modified_at, sequence FROM "
#define IN_KEY_ORDER(condition)                                                                    \
    CHANGES_FROM "snapshots LEFT JOIN changes USING (stream, version) WHERE " condition            \
                 " ORDER BY stream, version"

_Static_assert(TRB_SQLITE_FIRST_SEQUENCE == 1, "the schema starts to count there");

/* The snapshots that are there get no row, so this takes no longer in a large file. The id has 52
 * bits, which any Lua's numbers hold. */
static const char schema[] =
    "CREATE TABLE feed (id INTEGER NOT NULL, sequence INTEGER NOT NULL, "
    "snapshots INTEGER NOT NULL);"
    "INSERT INTO feed VALUES ((random() & 0xFFFFFFFFFFFFF) | 1, 1, "
    "ifnull((SELECT max(rowid) FROM snapshots), 0));"
    "CREATE TABLE changes (sequence INTEGER PRIMARY KEY, stream TEXT NOT NULL, "
    "version INTEGER NOT NULL, UNIQUE (stream, version));"
    "CREATE TRIGGER change_inserted AFTER INSERT" NOTE_WRITE
    "CREATE TRIGGER change_updated AFTER UPDATE OF etag" NOTE_WRITE
    "CREATE TRIGGER change_deleted AFTER DELETE ON snapshots BEGIN "
    "DELETE FROM changes WHERE stream = OLD.stream AND version = OLD.version; END";

trb_status trb_sqlite_add_feed(trb_sqlite *store, trb_error *error) {
    bool has_feed;
    TRB_TRY(trb_sqlite_has_table(store, TRB_TEXT("feed"), &has_feed, error));
    return has_feed ? TRB_OK : trb_sqlite_execute(store, schema, error);
}

trb_status trb_sqlite_describe_feed(trb_sqlite *store, trb_sqlite_feed *feed, trb_error *error) {
    bool has_feed;
    sqlite3_stmt *query;
    *feed = (trb_sqlite_feed){0};
    TRB_TRY(trb_sqlite_has_table(store, TRB_TEXT("feed"), &has_feed, error));
    if (!has_feed) return TRB_OK;
    TRB_TRY(trb_sqlite_prepare(store, "SELECT id, sequence, snapshots FROM feed", &query, error));
    int result = sqlite3_step(query);
    if (result == SQLITE_ROW)
        *feed = (trb_sqlite_feed){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
                                  sqlite3_column_int64(query, 2)};
    trb_status status = trb_sqlite_judge(store, result, error);
    sqlite3_reset(query);
    return status;
}

static trb_status prepare_after(trb_sqlite *store, trb_sqlite_place after, sqlite3_stmt **query,
                                trb_error *error) {
    if (!after.stream.data) {
        /* CROSS keeps SQLite from starting with the other table. */
        TRB_TRY(trb_sqlite_prepare(store,
                                   CHANGES_FROM "changes CROSS JOIN snapshots USING (stream, "
                                                "version) WHERE sequence > ? ORDER BY sequence",
                                   query, error));
        sqlite3_bind_int64(*query, 1, after.sequence);
        return TRB_OK;
    }
    /* Past the highest version there can still be damaged ones, which are text. */
    const char *sql = after.version == INT64_MAX ? IN_KEY_ORDER("stream > ?1")
                                                 : IN_KEY_ORDER("(stream, version) > (?1, ?2)");
    TRB_TRY(trb_sqlite_prepare(store, sql, query, error));
    trb_sqlite_bind_text(*query, 1, after.stream);
    sqlite3_bind_int64(*query, 2, after.version);
    return TRB_OK;
}

trb_status trb_sqlite_list_changes(trb_sqlite *store, trb_sqlite_place after, size_t limit,
                                   trb_buffer *texts, trb_sqlite_changes *step, trb_error *error) {
    sqlite3_stmt *query;
    int result = SQLITE_OK;
    step->count = 0;
    TRB_TRY(prepare_after(store, after, &query, error));
    while (step->count < limit && step->count < TRB_SQLITE_RUN_SIZE &&
           (result = sqlite3_step(query)) == SQLITE_ROW) {
        trb_sqlite_change *change = &step->changes[step->count++];
        change->stream_size = trb_sqlite_add_column(texts, query, 0);
        change->etag_size = trb_sqlite_add_column(texts, query, 1);
        change->version = trb_sqlite_version_column(query, 2);
        change->modified_at = sqlite3_column_int64(query, 3);
        change->sequence = sqlite3_column_type(query, 4) == SQLITE_NULL
                               ? TRB_SQLITE_FIRST_SEQUENCE
                               : sqlite3_column_int64(query, 4);
    }
    trb_status status = trb_sqlite_judge(store, result, error);
    sqlite3_reset(query);
    return status == TRB_OK ? trb_buffer_status(texts, error) : status;
}
