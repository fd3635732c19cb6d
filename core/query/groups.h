/* Aggregates and GROUP BY: adds up the parts that each page of each range has of a group. Without
 * GROUP BY there is one group, even if no row comes. */
#ifndef TRB_GROUPS_H
#define TRB_GROUPS_H

#include "query/plan.h"
#include "query/value_set.h"

/* Zero-initialized is empty. It owns its buffers. */
typedef struct {
    size_t count;
    trb_value_set keys;
    trb_buffer cells;  /* one for each column of each group */
    trb_buffer values; /* the JSON that cells refer to */
    trb_buffer scratch;
} trb_groups;

trb_status trb_groups_add(trb_groups *groups, const trb_plan *plan, trb_text row, trb_error *error);

/* After the last row. */
trb_status trb_groups_close(trb_groups *groups, const trb_plan *plan, trb_error *error);

/* Adds a group's row to `out`; or nothing, if it is undefined. */
void trb_groups_write(const trb_groups *groups, const trb_plan *plan, size_t group,
                      trb_buffer *out);

size_t trb_groups_memory(const trb_groups *groups);
void trb_groups_free(trb_groups *groups);

#endif
