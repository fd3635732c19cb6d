/* One page of a query's results, split into rows that are still JSON. */
#ifndef TRB_PAGE_H
#define TRB_PAGE_H

#include "support/buffer.h"

enum { TRB_USUAL_PAGE = 100, TRB_LARGE_PAGE = 1000 };

/* For a caller's page size, which is 0 for the usual and -1 for large. */
static inline int64_t trb_rows_in_a_page(int64_t page_size) {
    return page_size > 0 ? page_size : page_size == 0 ? TRB_USUAL_PAGE : TRB_LARGE_PAGE;
}

typedef struct {
    trb_text value;       /* no text if it is undefined */
    trb_text sort_values; /* these two are for an ORDER BY that was planned */
    trb_text rid;
} trb_row;

/* Zero-initialized is empty. It owns its buffers, and its text points into `json`. */
typedef struct {
    trb_buffer json;
    trb_buffer rows;
    size_t count, taken;
    trb_text container_rid; /* a JSON string */
} trb_page;

/* With `is_sorted`, each row has the wrapping that a plan's ORDER BY gives it. */
trb_status trb_page_read(trb_page *page, trb_text reply, bool is_sorted, trb_error *error);

/* The first row that has not been taken, or NULL. */
static inline const trb_row *trb_page_head(const trb_page *page) {
    return page->taken < page->count ? (const trb_row *)page->rows.data + page->taken : NULL;
}

/* The number in a row's resource id. A range gives rows with equal sort keys in the order of those
 * numbers, rising or falling. */
bool trb_row_number(const trb_row *row, uint64_t *number);

void trb_page_free(trb_page *page);

#endif
