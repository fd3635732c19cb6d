/* Makes sure that a database, a container or both exist: a state machine on top of one exchange.
 * It reads first, so an identity that may not create anything passes when all is there; and it
 * reads again after a 409, so two hosts can start at once. */
#ifndef TRB_INITIALIZER_H
#define TRB_INITIALIZER_H

#include "cosmos/exchange.h"

typedef struct {
    trb_container *container; /* NULL for a database alone */
    trb_text database_id;     /* when there is no container */
    bool create_database;
    bool create_container;
    trb_text partition_key_path;
    trb_text unindexed_path; /* optional */
    trb_text policies;       /* optional: a JSON object, with more members for the definition */
    int64_t default_ttl;     /* 0 for none */
    int64_t throughput;      /* 0 for none; it goes to the container, if there is one */
    trb_text headers;        /* as an operation's */
} trb_layout;

typedef struct trb_initializer trb_initializer;

/* Copies `layout` and begins `exchange`, which must outlive the initializer. */
trb_status trb_initializer_new(trb_exchange *exchange, const trb_layout *layout, double now,
                               trb_initializer **initializer, trb_error *error);
void trb_initializer_free(trb_initializer *initializer);

/* Takes the place of trb_exchange_advance. A container with another partition key path ends as
 * TRB_INVALID_OPERATION, and is left alone. */
trb_step trb_initializer_advance(trb_initializer *initializer, trb_time now);

#endif
