/* A thread with a connection of its own, which waits for the disk so that its caller need not.
 *
 * Jobs run in the order that they came. Writes and deletes that are waiting share one transaction,
 * and are done once that is on the disk. If it fails, each is tried again alone, so a failure is
 * always the job's own. These functions are for one thread at a time. */
#ifndef TRB_SQLITE_WRITER_H
#define TRB_SQLITE_WRITER_H

#include "sqlite/job.h"

typedef struct trb_writer trb_writer;

/* NULL if the system gives no thread, pipe or memory. The thread opens the file at its first job.
 */
trb_writer *trb_writer_start(const char *path, bool owes_checkpoint);

/* Does the jobs that are left, without waiting for a lock; then `trb_sqlite_finish`; and ends the
 * thread. In a forked child those jobs are the parent's, and so TRB_OUTCOME_UNKNOWN. */
trb_status trb_writer_stop(trb_writer *writer, trb_error *error);

/* Stops it if need be, and closes the descriptor. `writer` may be NULL. */
void trb_writer_free(trb_writer *writer);

/* False once it is stopped, and in a forked child. It may then not be given a job. */
bool trb_writer_is_running(const trb_writer *writer);

/* The writer becomes the job's second owner. It waits up to `timeout` for another's lock. */
void trb_writer_submit(trb_writer *writer, trb_job *job, double timeout);

/* Blocks until the job is done. */
void trb_writer_await(trb_writer *writer, const trb_job *job);

/* If the job is only waiting for another's lock, it ends now as TRB_TIMEOUT, and never runs. */
void trb_writer_withdraw(trb_writer *writer, trb_job *job);

/* Readable from when a job is done, or from a `ring`, until the next `hush`. */
int trb_writer_descriptor(const trb_writer *writer);
void trb_writer_ring(const trb_writer *writer);
void trb_writer_hush(const trb_writer *writer);

#endif
