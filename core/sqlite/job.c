#include "sqlite/job.h"

#include <stdlib.h>

#include "sqlite/feed.h"

trb_job *trb_job_new(const trb_job_order *order) {
    trb_job_order own = *order;
    trb_text *texts[] = {&own.stream, &own.envelope.data, &own.envelope.content_type,
                         &own.condition.if_match};
    size_t size = sizeof(trb_job) + own.count * sizeof(int64_t);
    for (size_t i = 0; i < TRB_COUNT(texts); i++) size += texts[i]->size;
    trb_job *job = malloc(size);
    if (!job) return NULL;

    for (size_t i = 0; i < own.count; i++) job->copies[i] = own.versions[i];
    own.versions = job->copies;
    char *room = (char *)(job->copies + own.count);
    for (size_t i = 0; i < TRB_COUNT(texts); i++) {
        if (!texts[i]->data) continue;
        texts[i]->data = memcpy(room, texts[i]->data, texts[i]->size);
        room += texts[i]->size;
    }
    *job = (trb_job){.order = own, .phase = TRB_JOB_QUEUED, .owners = 1};
    return job;
}

void trb_job_release(trb_job *job) {
    if (job && atomic_fetch_sub(&job->owners, 1) == 1) free(job);
}

bool trb_job_apply(trb_job *job, trb_sqlite *store) {
    const trb_job_order *order = &job->order;
    if (order->kind == TRB_JOB_ADD_FEED) {
        job->status = trb_sqlite_add_feed(store, &job->error);
        return job->status == TRB_OK;
    }
    job->status = order->kind == TRB_JOB_WRITE
                      ? trb_sqlite_write(store, order->stream, order->versions[0], &order->envelope,
                                         order->condition, order->etag, &job->error)
                      : trb_sqlite_delete(store, order->stream, order->versions, order->count,
                                          order->condition.if_match, &job->deletion, &job->error);
    bool was_refused = job->status == TRB_CONFLICT || job->status == TRB_PRECONDITION_FAILED;
    return job->status == TRB_OK || (was_refused && job->deletion.removed == 0);
}

size_t trb_job_bytes(const trb_job *job) {
    enum { PAGE_BYTES = 4096 };
    size_t bytes = job->order.envelope.data.size + (size_t)job->deletion.bytes;
    return bytes > PAGE_BYTES ? bytes : PAGE_BYTES;
}
