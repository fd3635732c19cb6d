/* The index values of a state, as its frame's header has them. Each provider takes them from the
 * payload that it stores, so whoever moves a payload moves them too. */
#ifndef TRB_INDEXED_H
#define TRB_INDEXED_H

#include "model/envelope.h"

enum { TRB_MAX_INDEXES = 8, TRB_MAX_INDEX_NAME_BYTES = 64, TRB_MAX_INDEX_TEXT_BYTES = 256 };

/* In the order that Cosmos sorts them. */
typedef enum { TRB_INDEX_BOOLEAN = 1, TRB_INDEX_NUMBER, TRB_INDEX_STRING } trb_index_kind;

typedef struct {
    trb_index_kind kind;
    double number; /* finite; 0 or 1 for a boolean */
    size_t size;
    char text[TRB_MAX_INDEX_TEXT_BYTES]; /* valid UTF-8 */
} trb_index_value;

/* `json` and the names borrow from the envelope. */
typedef struct {
    trb_text json; /* an object */
    size_t count;
    trb_text names[TRB_MAX_INDEXES];
    trb_index_value values[TRB_MAX_INDEXES];
} trb_indexed;

/* False if the snapshot has none: it is bare, a backup, last written by a release without indexes,
 * or its values are damaged. */
bool trb_indexed_read(int64_t version, const trb_envelope *envelope, trb_indexed *indexed);

#endif
