/* From merged rows to the caller's pages: aggregates and groups, then DISTINCT, then the limits. */
#ifndef TRB_ANSWER_H
#define TRB_ANSWER_H

#include "query/groups.h"
#include "query/merge.h"

/* For the values of DISTINCT and the groups of GROUP BY together. */
enum { TRB_MAX_QUERY_MEMORY = 64 * 1024 * 1024 };

/* It owns its buffers. Set `page_size`, and zero the rest. */
typedef struct {
    size_t page_size;
    int64_t position; /* the rows that have counted towards the limits */
    trb_buffer page;  /* a JSON array, without its closing bracket */
    size_t count;     /* of the page's rows */
    bool is_complete;

    trb_value_set seen;
    uint64_t seen_run;
    trb_groups groups;
    size_t groups_written;
    trb_buffer group_row;
} trb_answer;

/* Adds rows until the page is ready, the answer is complete, or the merge is starved. */
trb_status trb_answer_fill(trb_answer *answer, trb_merge *merge, bool *is_ready, trb_error *error);

void trb_answer_free(trb_answer *answer);

#endif
