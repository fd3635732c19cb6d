/* Keeps the index tables in step with the snapshots. A file gets them with its first index value.
 *
 * Triggers remove an entity from them whenever its snapshot is deleted, or gets an etag that they
 * were not told of. So they are never out of date, even after a write by a release without them. */
#ifndef TRB_SQLITE_INDEXES_H
#define TRB_SQLITE_INDEXES_H

#include "model/key.h"
#include "sqlite/file.h"
#include "sqlite/index_key.h"

/* The name of one more index of each type, which lists all of its entities that have any value. */
#define TRB_INDEX_OF_ALL TRB_TEXT("")

trb_status trb_sqlite_has_indexes(trb_sqlite *store, bool *has_indexes, trb_error *error);

/* The number of an index of the type of `stream`, or 0 if it has never had a value. The file must
 * have indexes. */
trb_status trb_sqlite_find_index(trb_sqlite *store, const trb_stream_key *stream, trb_text name,
                                 int64_t *index, trb_error *error);

void trb_sqlite_bind_key(sqlite3_stmt *statement, int parameter, const trb_index_key *key);

/* These two go before and after the write of a snapshot with values, in its transaction. The first
 * does no harm if the write is then refused. */
trb_status trb_sqlite_expect_etag(trb_sqlite *store, trb_text stream, trb_text etag,
                                  trb_error *error);
trb_status trb_sqlite_index(trb_sqlite *store, trb_text stream, trb_text etag,
                            const trb_indexed *indexed, trb_error *error);

#endif
