/* The snapshot document. Its fields belong to the .NET provider, and never change. Only a frame,
 * which .NET cannot read, may have one more: `indexed`. */
#ifndef TRB_DOCUMENT_H
#define TRB_DOCUMENT_H

#include "model/envelope.h"
#include "model/key.h"
#include "json/reader.h"

enum { TRB_MAX_DOCUMENT_BYTES = 2 * 1024 * 1024 };

#define TRB_SNAPSHOT_KEY_PATH "/snapshotPartitionKey"
#define TRB_SNAPSHOT_DATA_PATH "/data/?"

/* Whether trb_document_write would succeed, without encoding the payload. */
trb_status trb_document_check(const trb_snapshot_key *key, const trb_envelope *envelope,
                              trb_error *error);

/* With `gap`, it leaves the payload's base64 out, and tells at which offset that belongs. */
trb_status trb_document_write(const trb_snapshot_key *key, const trb_envelope *envelope,
                              trb_buffer *out, size_t *gap, trb_error *error);

/* The text points into the JSON that was read. */
typedef struct {
    bool found;      /* false for an empty page, and for a document of another stream */
    bool is_foreign; /* it is another stream's, which shares the partition */
    int64_t version;
    trb_envelope envelope;
    trb_text reducers_hash;
    trb_text etag;
    int64_t modified_at;
} trb_document;

typedef enum {
    TRB_WHOLE_DOCUMENT,
    TRB_FIRST_OF_PAGE,  /* the JSON is a page of query results */
    TRB_OWNER_AND_ETAG, /* the rest may be damaged */
} trb_document_reading;

/* Reads a document of the stream whose key text is `stream`. Strings and the payload are decoded in
 * place, so `json` is used up. A damaged document is TRB_CORRUPT; unknown fields are passed over.
 */
trb_status trb_document_read(trb_buffer *json, trb_text stream, trb_document_reading reading,
                             trb_document *document, trb_error *error);

/* Moves a new reader of a page into its list of documents. False if it has none. */
bool trb_documents_open(trb_json_reader *reader);

typedef struct {
    trb_document document; /* not found if it is no snapshot, or does not pass the filter */
    trb_snapshot_key key;
    bool has_key; /* a damaged document may have one too */
    int64_t sequence;
} trb_changed_document;

/* The same for the next element of a change feed's rows, which `list` is reading from `json`. The
 * parts of `filter` that are no text match any. */
trb_status trb_document_read_changed(trb_json_reader *list, trb_buffer *json,
                                     const trb_stream_key *filter, trb_changed_document *changed,
                                     trb_error *error);

#endif
