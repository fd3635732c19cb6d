/* Snapshots in the embedded store. A stream is named by its key's text. */
#ifndef TRB_SQLITE_SNAPSHOTS_H
#define TRB_SQLITE_SNAPSHOTS_H

#include "model/envelope.h"
#include "sqlite/file.h"
#include "support/buffer.h"

enum {
    TRB_SQLITE_ETAG_SIZE = 34,
    TRB_SQLITE_RUN_SIZE = 250,
    TRB_SQLITE_DELETION_BYTES = 1024 * 1024
};

typedef struct {
    int64_t version;
    trb_text etag; /* not given when there is no such snapshot */
    int64_t modified_at;
    trb_envelope envelope;
} trb_sqlite_row;

typedef struct {
    bool if_absent;
    trb_text if_match; /* optional; "*" matches any */
} trb_sqlite_condition;

/* A snapshot without its payload. */
typedef struct {
    int64_t version; /* negative if what is stored is no version */
    int64_t modified_at, size_bytes;
    size_t etag_size, content_type_size;
} trb_sqlite_entry;

/* Ascending versions of one stream. */
typedef struct {
    size_t stream_size;
    trb_sqlite_entry entries[TRB_SQLITE_RUN_SIZE];
    size_t count;
} trb_sqlite_run;

typedef struct {
    size_t handled; /* how many of the versions, from the first */
    size_t removed;
    int64_t bytes;
} trb_sqlite_deletion;

/* The highest snapshot from `lowest` to `highest`. The row's text lives in `storage`. */
trb_status trb_sqlite_find(trb_sqlite *store, trb_text stream, int64_t lowest, int64_t highest,
                           trb_buffer *storage, trb_sqlite_row *row, trb_error *error);

trb_status trb_sqlite_make_etag(char etag[TRB_SQLITE_ETAG_SIZE + 1], trb_error *error);

/* Stores its index values too. Outside a transaction, all is on the disk when this returns. Inside
 * one, any failure but a refusal of `condition` calls for a rollback. */
trb_status trb_sqlite_write(trb_sqlite *store, trb_text stream, int64_t version,
                            const trb_envelope *envelope, trb_sqlite_condition condition,
                            const char etag[TRB_SQLITE_ETAG_SIZE + 1], trb_error *error);

/* For the caller's transaction, which must be rolled back after a failure. A version that is absent
 * is passed over. One whose etag is not `if_match` fails them all.
 * It stops once it has removed TRB_SQLITE_DELETION_BYTES: where SQLite is built to wipe what it
 * deletes, every page of that goes through the log. */
trb_status trb_sqlite_delete(trb_sqlite *store, trb_text stream, const int64_t *versions,
                             size_t count, trb_text if_match, trb_sqlite_deletion *done,
                             trb_error *error);

/* The snapshots that follow one, in key order, as far as they are of one stream. `texts` gets the
 * stream's text, and then each entry's etag and content type. The run is empty at the end of the
 * store. */
trb_status trb_sqlite_list(trb_sqlite *store, trb_text after_stream, int64_t after_version,
                           trb_buffer *texts, trb_sqlite_run *run, trb_error *error);

#endif
