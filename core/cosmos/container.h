/* What a client has learnt about one container, shared by all of its exchanges. */
#ifndef TRB_CONTAINER_H
#define TRB_CONTAINER_H

#include "cosmos/range_map.h"
#include "cosmos/session.h"
#include "cosmos/throttle.h"

/* The service's own id for a container: one made again under the same name has another. */
typedef struct {
    char text[32]; /* empty when unknown */
} trb_rid;

/* False, with `rid` as it was, unless `text` can be one. */
bool trb_rid_read(trb_text text, trb_rid *rid);

/* Whether both are known, and are not the same. */
static inline bool trb_rids_differ(trb_text a, trb_text b) {
    return a.size > 0 && b.size > 0 && !trb_text_equal(a, b);
}

enum { TRB_MOVED_KEYS = 1024, TRB_UNHEDGED_SLOTS = 512 };

/* A partition key whose writes were last taken by a region other than the account's write region.
 */
typedef struct {
    uint32_t key;    /* its hash */
    uint32_t region; /* a trb_endpoint_id */
} trb_moved_key;

typedef struct trb_container {
    struct trb_container *next; /* in its account */
    trb_buffer database_id;
    trb_buffer id;
    int hash_version;     /* of the partition key; 0 until the container has been read */
    trb_buffer key_paths; /* joined by commas, when there are several */
    size_t key_parts;     /* how many; 0 until the container has been read */
    trb_range_map ranges;

    bool has_unique_keys;
    bool exists;
    double seen_at;            /* when a reply last showed that it exists */
    double looked_up_at;       /* when it was last read, or found missing */
    bool absent_without_token; /* this service's 404 for an item has no session token */
    double settling_until;     /* a new container can be briefly unknown to item calls */

    trb_session session;
    trb_rid rid, former_rid;
    bool has_unsigned_tokens; /* they came before the id, and may be from an earlier container */
    unsigned era;             /* counts the times that the session was dropped */
    bool unshared_drop;       /* what is shared may still be what was dropped */

    trb_throttle throttle;
    trb_moved_key moved_keys[TRB_MOVED_KEYS];
    double unhedged_until[TRB_UNHEDGED_SLOTS]; /* by the hash of a partition key */
} trb_container;

trb_status trb_container_new(trb_text database_id, trb_text id, trb_container **container,
                             trb_error *error);
void trb_container_free(trb_container *container);

/* Takes the body of a container read or create. */
trb_status trb_container_learn(trb_container *container, trb_text properties, trb_error *error);

/* Starts afresh if `rid` shows that the container was made again. It takes no text. */
void trb_container_identify(trb_container *container, trb_text rid);

/* Drops what holds only for one container of this name. Its tokens are void in the next. */
void trb_container_start_afresh(trb_container *container);

/* The session as processes share it: the tokens, then ",rid=" and whose they are. */
void trb_container_share(trb_container *container, trb_buffer *out);
void trb_container_take_shared(trb_container *container, trb_text shared);

#endif
