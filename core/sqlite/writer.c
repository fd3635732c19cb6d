#include "sqlite/writer.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "sqlite/fork_gate.h"
#include "support/clock.h"

#define LOCK_RETRY_SECONDS 0.002

/* A transaction takes no further job past this, so that the log stays short. */
enum { GROUP_BYTES = 1024 * 1024 };

typedef struct {
    trb_job *first, *last;
} job_list;

struct trb_writer {
    pid_t process;
    pthread_t thread;
    bool is_stopped;
    int bell[2];

    /* Never held while the disk is waited for. */
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_results;
    job_list queue;
    bool is_stopping;
    bool is_locked_out;
    trb_error lock_error;

    /* The thread's, until it has ended. */
    trb_sqlite *store;
    bool owes_checkpoint;

    char path[];
};

static void push(job_list *list, trb_job *job) {
    job->next = NULL;
    *(list->first ? &list->last->next : &list->first) = job;
    list->last = job;
}

static trb_job *pop(job_list *list) {
    trb_job *job = list->first;
    if (job) list->first = job->next;
    return job;
}

static void end_as(trb_job *job, const trb_error *error) {
    job->status = error->code;
    job->error = *error;
    job->phase = TRB_JOB_DONE;
}

static bool is_change(const trb_job *job) {
    return job->order.kind != TRB_JOB_CREATE && job->order.kind != TRB_JOB_CHECKPOINT;
}

/* The first job that was not withdrawn. The caller holds the lock. */
static trb_job *front(trb_writer *writer) {
    while (writer->queue.first && writer->queue.first->phase == TRB_JOB_DONE)
        trb_job_release(pop(&writer->queue));
    return writer->queue.first;
}

/* The next job, if it is a change that can join `group`. */
static trb_job *take(trb_writer *writer, job_list *group) {
    pthread_mutex_lock(&writer->lock);
    trb_job *job = front(writer);
    if (job && (!is_change(job) || (group->first && (group->first->goes_alone || job->goes_alone))))
        job = NULL;
    if (job) {
        job->phase = TRB_JOB_TAKEN;
        push(group, pop(&writer->queue));
    }
    writer->is_locked_out = false;
    pthread_mutex_unlock(&writer->lock);
    return job;
}

/* Puts jobs back at the front of the queue, in their order. */
static void put_back(trb_writer *writer, job_list jobs) {
    if (!jobs.first) return;
    pthread_mutex_lock(&writer->lock);
    for (trb_job *job = jobs.first; job; job = job->next) job->phase = TRB_JOB_QUEUED;
    jobs.last->next = writer->queue.first;
    if (writer->queue.first) jobs.last = writer->queue.last;
    writer->queue = jobs;
    pthread_mutex_unlock(&writer->lock);
}

static void announce(trb_writer *writer, job_list done) {
    if (!done.first) return;
    for (trb_job *job; (job = pop(&done));) {
        job->phase = TRB_JOB_DONE;
        trb_job_release(job);
    }
    pthread_mutex_lock(&writer->lock);
    pthread_cond_signal(&writer->has_results);
    pthread_mutex_unlock(&writer->lock);
    trb_writer_ring(writer);
}

static trb_status reach_file(trb_writer *writer, bool create, trb_error *error) {
    if (!writer->store) {
        TRB_TRY(trb_sqlite_open(writer->path, create, 0, &writer->store, error));
        /* Inside a transaction SQLite journals each statement, and would use a temporary file. */
        TRB_TRY(trb_sqlite_execute(writer->store, "PRAGMA temp_store = MEMORY", error));
    }
    trb_sqlite_set_timeout(writer->store, 0);
    writer->owes_checkpoint = true;
    return TRB_OK;
}

static trb_status checkpoint(trb_writer *writer, trb_error *error) {
    if (!writer->owes_checkpoint) return TRB_OK;
    trb_status status = reach_file(writer, false, error);
    if (status != TRB_OK) return status == TRB_TIMEOUT ? TRB_OK : status;
    trb_sqlite_note_writer(writer->store);
    TRB_TRY(trb_sqlite_finish(writer->store, error));
    writer->owes_checkpoint = false;
    return TRB_OK;
}

/* Fills the open transaction with jobs, and ends it. */
static void commit_group(trb_writer *writer) {
    job_list group = {0}, done = {0}, again = {0};
    trb_status status = TRB_OK;
    trb_error error;
    trb_job *job;
    size_t bytes = 0;
    while (status == TRB_OK && bytes < GROUP_BYTES && (job = take(writer, &group))) {
        if (!trb_job_apply(job, writer->store)) {
            status = job->status;
            error = job->error;
        }
        bytes += trb_job_bytes(job);
    }
    bool was_applied = status == TRB_OK, is_shared = group.first != group.last;
    status = trb_sqlite_end_transaction(writer->store, status, &error);
    while ((job = pop(&group))) {
        /* What may be on the disk must not run twice. A refusal may rest on a neighbour's change,
         * which is now undone, so that is judged again. */
        bool may_be_stored = was_applied && status == TRB_OUTCOME_UNKNOWN && job->status == TRB_OK;
        job->goes_alone = status != TRB_OK && is_shared && !may_be_stored;
        if (status != TRB_OK) {
            job->status = status;
            job->error = error;
        }
        push(job->goes_alone ? &again : &done, job);
    }
    put_back(writer, again);
    announce(writer, done);
}

/* Ends the jobs that may wait no longer for the lock. */
static void note_lock(trb_writer *writer, const trb_error *error) {
    job_list waiting = {0}, expired = {0};
    double now = trb_clock_monotonic();
    pthread_mutex_lock(&writer->lock);
    for (trb_job *job; (job = pop(&writer->queue));) {
        if (job->phase != TRB_JOB_DONE && (writer->is_stopping || job->deadline <= now))
            end_as(job, error);
        push(job->phase == TRB_JOB_DONE ? &expired : &waiting, job);
    }
    writer->queue = waiting;
    writer->is_locked_out = waiting.first != NULL;
    writer->lock_error = *error;
    pthread_mutex_unlock(&writer->lock);
    announce(writer, expired);
}

/* Ends the first job, which needed no transaction or could not begin one. */
static void end_first(trb_writer *writer, trb_status status, const trb_error *error) {
    job_list done = {0};
    pthread_mutex_lock(&writer->lock);
    trb_job *job = pop(&writer->queue);
    if (job->phase != TRB_JOB_DONE) {
        job->phase = TRB_JOB_TAKEN;
        job->status = status;
        if (status != TRB_OK) job->error = *error;
    }
    writer->is_locked_out = false;
    pthread_mutex_unlock(&writer->lock);
    push(&done, job);
    announce(writer, done);
}

/* Does the first job, and those that can join it. A change stays in the queue until the file's lock
 * is had, so that it can still be withdrawn. False if another process has that lock. */
static bool work(trb_writer *writer, const trb_job *first) {
    trb_error error;
    trb_status status = first->order.kind == TRB_JOB_CHECKPOINT
                            ? checkpoint(writer, &error)
                            : reach_file(writer, first->order.kind == TRB_JOB_CREATE, &error);
    if (status == TRB_OK && is_change(first))
        status = trb_sqlite_execute(writer->store, "BEGIN IMMEDIATE", &error);
    if (status == TRB_TIMEOUT) note_lock(writer, &error);
    else if (status == TRB_OK && is_change(first)) commit_group(writer);
    else end_first(writer, status, &error);
    return status != TRB_TIMEOUT;
}

/* False when it is to stop. */
static bool await_work(trb_writer *writer) {
    pthread_mutex_lock(&writer->lock);
    while (!writer->queue.first && !writer->is_stopping)
        pthread_cond_wait(&writer->has_work, &writer->lock);
    bool has_work = writer->queue.first != NULL;
    pthread_mutex_unlock(&writer->lock);
    return has_work;
}

/* The queue changes only inside the gate, so a forked child finds it whole. */
static void *run(void *context) {
    trb_writer *writer = context;
    while (await_work(writer)) {
        trb_fork_gate_enter();
        pthread_mutex_lock(&writer->lock);
        const trb_job *first = front(writer);
        if (!first) writer->is_locked_out = false;
        pthread_mutex_unlock(&writer->lock);
        bool must_pause = first && !work(writer, first);
        trb_fork_gate_leave();
        if (must_pause) trb_clock_sleep(LOCK_RETRY_SECONDS);
    }
    return NULL;
}

/* Signals are for the host's own threads. */
static bool start_thread(trb_writer *writer) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&writer->thread, NULL, run, writer) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

trb_writer *trb_writer_start(const char *path, bool owes_checkpoint) {
    if (!sqlite3_threadsafe() || !trb_fork_gate_install()) return NULL;
    size_t path_size = strlen(path) + 1;
    trb_writer *writer = malloc(sizeof *writer + path_size);
    if (!writer) return NULL;
    *writer = (trb_writer){.process = getpid(),
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .has_work = PTHREAD_COND_INITIALIZER,
                           .has_results = PTHREAD_COND_INITIALIZER,
                           .owes_checkpoint = owes_checkpoint};
    memcpy(writer->path, path, path_size);
    if (pipe(writer->bell) != 0) {
        free(writer);
        return NULL;
    }
    for (size_t end = 0; end < TRB_COUNT(writer->bell); end++) {
        fcntl(writer->bell[end], F_SETFD, FD_CLOEXEC);
        fcntl(writer->bell[end], F_SETFL, O_NONBLOCK);
    }
    if (start_thread(writer)) return writer;
    writer->is_stopped = true;
    trb_writer_free(writer);
    return NULL;
}

static bool is_inherited(const trb_writer *writer) { return writer->process != getpid(); }

bool trb_writer_is_running(const trb_writer *writer) {
    return !writer->is_stopped && !is_inherited(writer);
}

/* The child has no thread, and its copy of the mutex may be locked for ever. */
static void disown_jobs(trb_writer *writer) {
    trb_error error;
    trb_error_set(&error, TRB_OUTCOME_UNKNOWN,
                  "the process forked, and the change was left to its parent");
    error.reason = trb_status_names[TRB_UNAVAILABLE];
    for (trb_job *job; (job = pop(&writer->queue));) {
        if (job->phase != TRB_JOB_DONE) end_as(job, &error);
        trb_job_release(job);
    }
}

static void end_thread(trb_writer *writer) {
    pthread_mutex_lock(&writer->lock);
    writer->is_stopping = true;
    pthread_cond_signal(&writer->has_work);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    pthread_cond_destroy(&writer->has_work);
    pthread_cond_destroy(&writer->has_results);
    pthread_mutex_destroy(&writer->lock);
}

trb_status trb_writer_stop(trb_writer *writer, trb_error *error) {
    if (writer->is_stopped) return TRB_OK;
    trb_status status = TRB_OK;
    if (is_inherited(writer)) disown_jobs(writer);
    else {
        end_thread(writer);
        status = checkpoint(writer, error);
    }
    trb_sqlite_close(writer->store);
    writer->is_stopped = true;
    return status;
}

void trb_writer_free(trb_writer *writer) {
    if (!writer) return;
    trb_error unheard;
    (void)trb_writer_stop(writer, &unheard);
    close(writer->bell[0]);
    close(writer->bell[1]);
    free(writer);
}

void trb_writer_submit(trb_writer *writer, trb_job *job, double timeout) {
    job->deadline = trb_clock_monotonic() + timeout;
    job->owners++;
    pthread_mutex_lock(&writer->lock);
    push(&writer->queue, job);
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->has_work);
}

void trb_writer_await(trb_writer *writer, const trb_job *job) {
    if (!trb_writer_is_running(writer)) return;
    pthread_mutex_lock(&writer->lock);
    while (job->phase != TRB_JOB_DONE) pthread_cond_wait(&writer->has_results, &writer->lock);
    pthread_mutex_unlock(&writer->lock);
}

void trb_writer_withdraw(trb_writer *writer, trb_job *job) {
    if (!trb_writer_is_running(writer)) return;
    pthread_mutex_lock(&writer->lock);
    if (writer->is_locked_out && job->phase == TRB_JOB_QUEUED) end_as(job, &writer->lock_error);
    pthread_mutex_unlock(&writer->lock);
}

int trb_writer_descriptor(const trb_writer *writer) { return writer->bell[0]; }

/* A full pipe is readable already. A forked child shares the pipe, and must leave it alone. */
void trb_writer_ring(const trb_writer *writer) {
    if (is_inherited(writer)) return;
    ssize_t ignored = write(writer->bell[1], "", 1);
    (void)ignored;
}

void trb_writer_hush(const trb_writer *writer) {
    char rings[256];
    if (is_inherited(writer)) return;
    while (read(writer->bell[0], rings, sizeof rings) == sizeof rings) {
    }
}
