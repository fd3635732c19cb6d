/* The body of a partial document update. */
#ifndef TRB_PATCH_H
#define TRB_PATCH_H

#include "cosmos/predicate.h"

enum { TRB_MAX_PATCH_OPERATIONS = 10 };

typedef enum {
    TRB_ADD,
    TRB_SET,
    TRB_REPLACE,
    TRB_INCREMENT,
    TRB_REMOVE,
    TRB_MOVE,
    TRB_PATCH_KINDS
} trb_patch_kind;

/* The public name of each kind, then NULL. */
extern const char *const trb_patch_kind_names[TRB_PATCH_KINDS + 1];

typedef struct {
    trb_patch_kind kind;
    trb_text path;  /* sent exactly as given */
    trb_text from;  /* for TRB_MOVE */
    trb_text value; /* JSON */
} trb_patch_operation;

typedef struct {
    const trb_patch_operation *operations;
    size_t count;
    trb_predicate predicate;
    bool must_exist; /* guards the paths of set and increment, which would create a missing field */
} trb_patch;

trb_status trb_patch_write(const trb_patch *patch, trb_buffer *out, trb_error *error);

#endif
