/* The names of databases, containers and items, and the links made of them. */
#ifndef TRB_RESOURCE_H
#define TRB_RESOURCE_H

#include "support/buffer.h"

typedef enum { TRB_DATABASE, TRB_CONTAINER, TRB_ITEM } trb_resource_kind;

/* Refuses an id that Cosmos would store and then not find again. */
trb_status trb_resource_check_id(trb_resource_kind kind, trb_text id, trb_error *error);

/* The same, as words that follow "the id"; or NULL. */
const char *trb_resource_find_problem(trb_resource_kind kind, trb_text id);

/* "dbs", "colls" or "docs". */
const char *trb_resource_type(trb_resource_kind kind);

/* Extends a link, such as "dbs/D", by one level. Links are not percent-encoded. */
void trb_resource_add_to_link(trb_buffer *link, trb_resource_kind kind, trb_text id);

#endif
