/* The stable names that go into a stream key: storage names and reducer hashes. */
#ifndef TRB_NAMES_H
#define TRB_NAMES_H

#include "support/buffer.h"

enum { TRB_REDUCERS_HASH_SIZE = 64 };

/* APP.MODULE.NAME.Vn. It borrows its text. */
typedef struct {
    trb_text parts[3];
    int64_t version;
} trb_storage_name;

trb_status trb_storage_name_format(const trb_storage_name *name, trb_buffer *out, trb_error *error);
trb_status trb_storage_name_parse(trb_text text, trb_storage_name *name, trb_error *error);

/* The SHA-256 of the names, sorted ordinally and joined by '|', in upper-case hex. It sorts `names`
 * in place. */
trb_status trb_reducers_hash(trb_text *names, size_t count, char out[TRB_REDUCERS_HASH_SIZE],
                             trb_error *error);

#endif
