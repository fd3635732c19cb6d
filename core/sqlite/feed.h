/* The order in which snapshots were last written. Triggers keep it, so it also has the writes of a
 * program that knows nothing of it. A file gets it with its first feed, and pays nothing before. */
#ifndef TRB_SQLITE_FEED_H
#define TRB_SQLITE_FEED_H

#include "sqlite/snapshots.h"

/* The sequence of every snapshot that has not been written since the file got its feed. */
enum { TRB_SQLITE_FIRST_SEQUENCE = 1 };

typedef struct {
    int64_t id;        /* random, and 0 if the file has no feed */
    int64_t sequence;  /* of the last write */
    int64_t snapshots; /* about how many there were when it got one */
} trb_sqlite_feed;

/* With a stream, a step goes through the snapshots in key order, and otherwise by sequence. */
typedef struct {
    int64_t sequence;
    trb_text stream;
    int64_t version;
} trb_sqlite_place;

typedef struct {
    int64_t sequence, modified_at;
    int64_t version; /* negative if what is stored is no version */
    size_t stream_size, etag_size;
} trb_sqlite_change;

typedef struct {
    trb_sqlite_change changes[TRB_SQLITE_RUN_SIZE];
    size_t count;
} trb_sqlite_changes;

/* For the caller's transaction. It does nothing to a file that has a feed. */
trb_status trb_sqlite_add_feed(trb_sqlite *store, trb_error *error);

trb_status trb_sqlite_describe_feed(trb_sqlite *store, trb_sqlite_feed *feed, trb_error *error);

/* At most `limit` snapshots that follow `after`, in a file that has a feed. `texts` gets the stream
 * and the etag of each. */
trb_status trb_sqlite_list_changes(trb_sqlite *store, trb_sqlite_place after, size_t limit,
                                   trb_buffer *texts, trb_sqlite_changes *step, trb_error *error);

#endif
