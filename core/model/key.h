/* Stream keys and snapshot keys, with the text forms and limits of the .NET types. */
#ifndef TRB_KEY_H
#define TRB_KEY_H

#include "support/buffer.h"

typedef enum {
    TRB_BROOK_NAME,
    TRB_STORAGE_NAME,
    TRB_ENTITY_ID,
    TRB_REDUCERS_HASH,
    TRB_KEY_PARTS
} trb_key_part;

enum { TRB_MAX_STREAM_KEY_UNITS = 4192 };

/* The public name of each part, then NULL. */
extern const char *const trb_key_part_names[TRB_KEY_PARTS + 1];

/* Keys borrow their text. */
typedef struct {
    trb_text parts[TRB_KEY_PARTS];
} trb_stream_key;

typedef struct {
    trb_stream_key stream;
    int64_t version;
} trb_snapshot_key;

trb_status trb_stream_key_check(const trb_stream_key *key, trb_error *error);

/* brook|storageName|entity|hash. Formatting writes trb_stream_key_size bytes. */
size_t trb_stream_key_size(const trb_stream_key *key);
void trb_stream_key_format(const trb_stream_key *key, char *out);
trb_status trb_stream_key_parse(trb_text text, trb_stream_key *key, trb_error *error);

/* brook|entity|version|storageName|hash */
void trb_snapshot_key_format(const trb_snapshot_key *key, trb_buffer *out);
trb_status trb_snapshot_key_parse(trb_text text, trb_snapshot_key *key, trb_error *error);

/* Takes only the one spelling of each version: no sign, and no leading zero. */
bool trb_version_parse(trb_text text, int64_t *version);

#endif
