#include "sqlite/indexes.h"

#define THE_INDEX "(brook_name, storage_name, reducers_hash, name)"
#define DROP_STALE                                                                                 \
    " ON snapshots WHEN NEW.version = 0 BEGIN "                                                    \
    "DELETE FROM indexed_entities WHERE stream = NEW.stream AND etag != NEW.etag; END;"

/* The row that a REPLACE removes fires no trigger, so its insert has one. */
static const char schema[] =
    "CREATE TABLE indexed_entities (entity INTEGER PRIMARY KEY, stream TEXT NOT NULL UNIQUE, "
    "etag TEXT NOT NULL, json TEXT NOT NULL);"
    "CREATE TABLE indexes (index_id INTEGER PRIMARY KEY, brook_name TEXT NOT NULL, "
    "storage_name TEXT NOT NULL, reducers_hash TEXT NOT NULL, name TEXT NOT NULL, "
    "UNIQUE " THE_INDEX ");"
    "CREATE TABLE index_keys (entity INTEGER NOT NULL, index_id INTEGER NOT NULL, "
    "key BLOB NOT NULL, PRIMARY KEY (entity, index_id)) WITHOUT ROWID;"
    "CREATE UNIQUE INDEX index_order ON index_keys (index_id, key);"
    "CREATE TRIGGER snapshot_inserted AFTER INSERT" DROP_STALE
    "CREATE TRIGGER snapshot_updated AFTER UPDATE OF etag" DROP_STALE
    "CREATE TRIGGER snapshot_deleted AFTER DELETE ON snapshots WHEN OLD.version = 0 BEGIN "
    "DELETE FROM indexed_entities WHERE stream = OLD.stream; END;"
    "CREATE TRIGGER entity_deleted AFTER DELETE ON indexed_entities BEGIN "
    "DELETE FROM index_keys WHERE entity = OLD.entity; END";

void trb_sqlite_bind_key(sqlite3_stmt *statement, int parameter, const trb_index_key *key) {
    sqlite3_bind_blob64(statement, parameter, key->bytes, key->size, SQLITE_STATIC);
}

/* Runs a statement that gives at most one row. `number` is its first column, or 0 without one. */
static trb_status run(trb_sqlite *store, sqlite3_stmt *statement, int64_t *number,
                      trb_error *error) {
    int result = sqlite3_step(statement);
    if (number) *number = result == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    if (result == SQLITE_ROW) result = sqlite3_step(statement);
    trb_status status = trb_sqlite_judge(store, result, error);
    sqlite3_reset(statement);
    return status;
}

trb_status trb_sqlite_has_indexes(trb_sqlite *store, bool *has_indexes, trb_error *error) {
    return trb_sqlite_has_table(store, TRB_TEXT("indexed_entities"), has_indexes, error);
}

static trb_status run_on_index(trb_sqlite *store, const char *sql, const trb_stream_key *stream,
                               trb_text name, int64_t *index, trb_error *error) {
    sqlite3_stmt *statement;
    TRB_TRY(trb_sqlite_prepare(store, sql, &statement, error));
    trb_sqlite_bind_text(statement, 1, stream->parts[TRB_BROOK_NAME]);
    trb_sqlite_bind_text(statement, 2, stream->parts[TRB_STORAGE_NAME]);
    trb_sqlite_bind_text(statement, 3, stream->parts[TRB_REDUCERS_HASH]);
    trb_sqlite_bind_text(statement, 4, name);
    return run(store, statement, index, error);
}

trb_status trb_sqlite_find_index(trb_sqlite *store, const trb_stream_key *stream, trb_text name,
                                 int64_t *index, trb_error *error) {
    return run_on_index(store, "SELECT index_id FROM indexes WHERE " THE_INDEX " = (?, ?, ?, ?)",
                        stream, name, index, error);
}

static trb_status find_or_add_index(trb_sqlite *store, const trb_stream_key *stream, trb_text name,
                                    int64_t *index, trb_error *error) {
    TRB_TRY(trb_sqlite_find_index(store, stream, name, index, error));
    if (*index) return TRB_OK;
    return run_on_index(store, "INSERT INTO indexes VALUES (NULL, ?, ?, ?, ?) RETURNING index_id",
                        stream, name, index, error);
}

trb_status trb_sqlite_expect_etag(trb_sqlite *store, trb_text stream, trb_text etag,
                                  trb_error *error) {
    bool has_indexes;
    sqlite3_stmt *statement;
    TRB_TRY(trb_sqlite_has_indexes(store, &has_indexes, error));
    if (!has_indexes) return trb_sqlite_execute(store, schema, error);
    TRB_TRY(trb_sqlite_prepare(store, "UPDATE indexed_entities SET etag = ?2 WHERE stream = ?1",
                               &statement, error));
    trb_sqlite_bind_text(statement, 1, stream);
    trb_sqlite_bind_text(statement, 2, etag);
    return run(store, statement, NULL, error);
}

/* `entity` is 0 if its values are as they were. An entity keeps its number, so that a save does not
 * move it among its ties while someone pages through them. */
static trb_status store_json(trb_sqlite *store, trb_text stream, trb_text etag, trb_text json,
                             int64_t *entity, trb_error *error) {
    static const char sql[] =
        "INSERT INTO indexed_entities VALUES (NULL, ?1, ?2, ?3) ON CONFLICT (stream) "
        "DO UPDATE SET json = ?3 WHERE json != ?3 RETURNING entity";
    sqlite3_stmt *statement;
    TRB_TRY(trb_sqlite_prepare(store, sql, &statement, error));
    trb_sqlite_bind_text(statement, 1, stream);
    trb_sqlite_bind_text(statement, 2, etag);
    trb_sqlite_bind_text(statement, 3, json);
    return run(store, statement, entity, error);
}

static trb_status store_key(trb_sqlite *store, int64_t entity, int64_t index,
                            const trb_index_value *value, trb_error *error) {
    static const char sql[] =
        "INSERT INTO index_keys VALUES (?1, ?2, ?3) "
        "ON CONFLICT (entity, index_id) DO UPDATE SET key = ?3 WHERE key != ?3";
    sqlite3_stmt *statement;
    trb_index_key key = trb_index_key_of(value, entity);
    TRB_TRY(trb_sqlite_prepare(store, sql, &statement, error));
    sqlite3_bind_int64(statement, 1, entity);
    sqlite3_bind_int64(statement, 2, index);
    trb_sqlite_bind_key(statement, 3, &key);
    return run(store, statement, NULL, error);
}

static trb_status drop_other_keys(trb_sqlite *store, int64_t entity,
                                  const int64_t kept[TRB_MAX_INDEXES + 1], trb_error *error) {
    _Static_assert(TRB_MAX_INDEXES + 1 == 9, "the statement has a parameter for each index");
    static const char sql[] =
        "DELETE FROM index_keys WHERE entity = ? AND index_id NOT IN (?, ?, ?, ?, ?, ?, ?, ?, ?)";
    sqlite3_stmt *statement;
    TRB_TRY(trb_sqlite_prepare(store, sql, &statement, error));
    sqlite3_bind_int64(statement, 1, entity);
    for (int i = 0; i <= TRB_MAX_INDEXES; i++) sqlite3_bind_int64(statement, 2 + i, kept[i]);
    return run(store, statement, NULL, error);
}

trb_status trb_sqlite_index(trb_sqlite *store, trb_text stream, trb_text etag,
                            const trb_indexed *indexed, trb_error *error) {
    static const trb_index_value listed = {.kind = TRB_INDEX_BOOLEAN};
    int64_t entity, indexes[TRB_MAX_INDEXES + 1] = {0};
    trb_stream_key parts;
    TRB_TRY(store_json(store, stream, etag, indexed->json, &entity, error));
    if (!entity) return TRB_OK;
    TRB_TRY(trb_stream_key_parse(stream, &parts, error));
    for (size_t i = 0; i <= indexed->count; i++) {
        bool is_own = i < indexed->count;
        TRB_TRY(find_or_add_index(store, &parts, is_own ? indexed->names[i] : TRB_INDEX_OF_ALL,
                                  &indexes[i], error));
        TRB_TRY(
            store_key(store, entity, indexes[i], is_own ? &indexed->values[i] : &listed, error));
    }
    return drop_other_keys(store, entity, indexes, error);
}
