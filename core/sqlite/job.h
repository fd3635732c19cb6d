/* One piece of work for a writer's thread. It has its own copy of all that it needs, so that its
 * caller may go away at any moment. */
#ifndef TRB_SQLITE_JOB_H
#define TRB_SQLITE_JOB_H

#include <stdatomic.h>

#include "sqlite/snapshots.h"

typedef enum {
    TRB_JOB_WRITE,
    TRB_JOB_DELETE,
    TRB_JOB_ADD_FEED,
    TRB_JOB_CREATE,
    TRB_JOB_CHECKPOINT
} trb_job_kind;

typedef enum { TRB_JOB_QUEUED, TRB_JOB_TAKEN, TRB_JOB_DONE } trb_job_phase;

/* What is asked. A kind leaves empty what it does not use. */
typedef struct {
    trb_job_kind kind;
    trb_text stream;
    const int64_t *versions; /* a write has one */
    size_t count;
    trb_envelope envelope;
    trb_sqlite_condition condition;
    char etag[TRB_SQLITE_ETAG_SIZE + 1];
} trb_job_order;

typedef struct trb_job {
    trb_job_order order;

    /* The writer's. */
    struct trb_job *next;
    double deadline; /* of the wait for another process's lock */
    bool goes_alone;
    _Atomic trb_job_phase phase;
    atomic_int owners;

    /* For the caller, once it is done. */
    trb_status status;
    trb_error error;
    trb_sqlite_deletion deletion;

    int64_t copies[];
} trb_job;

/* NULL without memory. The caller is its one owner. */
trb_job *trb_job_new(const trb_job_order *order);

/* The last owner to let go frees it. `job` may be NULL. */
void trb_job_release(trb_job *job);

/* Runs a change inside the caller's transaction, and notes how that went. False if it
 * failed and may have left a part of itself behind. */
bool trb_job_apply(trb_job *job, trb_sqlite *store);

/* About how much it added to the log. */
size_t trb_job_bytes(const trb_job *job);

#endif
