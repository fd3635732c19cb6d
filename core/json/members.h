/* The members of an object, to be written in the order of their names' bytes. */
#ifndef TRB_JSON_MEMBERS_H
#define TRB_JSON_MEMBERS_H

#include "support/text.h"

typedef struct {
    trb_text name;
    uint64_t rank; /* the sort's own */
    int value;     /* the caller's own */
} trb_json_member;

/* No two names are the same. `spare` has room for as many members. */
void trb_json_sort_members(trb_json_member *members, size_t count, trb_json_member *spare);

#endif
