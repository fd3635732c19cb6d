/* What a query's text says about how its pages add up. The service works on each page alone. */
#ifndef TRB_QUERY_H
#define TRB_QUERY_H

#include "support/text.h"

typedef enum {
    TRB_PAGES_FOLLOW, /* one after another, they are the answer */
    TRB_PAGES_REPEAT, /* DISTINCT: a value may be on several */
    TRB_PAGES_PARTIAL /* aggregates and groups: only a single page is the answer */
} trb_paging;

trb_paging trb_query_paging(trb_text sql);

#endif
