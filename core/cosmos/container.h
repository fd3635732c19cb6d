/* What a client has learnt about one container, shared by all of its exchanges. */
#ifndef TRB_CONTAINER_H
#define TRB_CONTAINER_H

#include "cosmos/session.h"

typedef struct trb_container {
    struct trb_container *next; /* in its account */
    trb_buffer database_id;
    trb_buffer id;
    trb_session session;
    bool exists;           /* so a plain 404 means the item */
    int hash_version;      /* of the partition key; 0 until the container has been read */
    trb_buffer key_paths;  /* joined by commas, when there are several */
    double settling_until; /* a new container can be briefly unknown to item calls */
} trb_container;

trb_status trb_container_new(trb_text database_id, trb_text id, trb_container **container,
                             trb_error *error);
void trb_container_free(trb_container *container);

/* Takes the body of a container read or create. */
trb_status trb_container_learn(trb_container *container, trb_text properties, trb_error *error);

/* For a container found missing: one made later under its name starts its tokens afresh. */
void trb_container_forget(trb_container *container);

#endif
