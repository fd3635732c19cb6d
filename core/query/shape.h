/* What a query's text says about how its pages add up, for when there is no plan. The service works
 * on each page alone. */
#ifndef TRB_QUERY_SHAPE_H
#define TRB_QUERY_SHAPE_H

#include "support/text.h"

typedef struct {
    bool has_aggregate;
    bool has_groups;
    bool is_distinct;
    bool is_limited; /* by TOP or OFFSET, or by a subquery that could have either */
} trb_shape;

trb_shape trb_shape_of(trb_text sql);

/* Whether only a single page is the answer. Repeats cannot be taken out once a limit has counted
 * them, or an outer query has used them. */
static inline bool trb_shape_needs_one_page(trb_shape shape) {
    return shape.has_aggregate || shape.has_groups || (shape.is_distinct && shape.is_limited);
}

#endif
