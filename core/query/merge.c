#include "query/merge.h"

#include "query/sort_key.h"

static int compare_keys(const trb_buffer *a, const trb_buffer *b) {
    return trb_sort_key_compare(trb_buffer_text(a), trb_buffer_text(b));
}

trb_status trb_merge_start(trb_merge *merge, const trb_position *position, trb_error *error) {
    size_t count;
    const trb_segment *segments = trb_position_segments(position, &count);
    merge->run = TRB_FIRST_RUN;
    for (size_t i = 0; i < count; i++) {
        trb_segment segment = segments[i];
        if (merge->rereads) segment.token = TRB_NO_TEXT;
        TRB_TRY(trb_range_cursors_add(&merge->cursors, &segment, error));
    }
    if (position->sort_values.size == 0) return TRB_OK;
    if (trb_plan_add_sort_key(merge->plan, position->sort_values, &merge->resumed_key, error))
        return merge->resumed_key.failed ? error->code : TRB_WRONG_CONTINUATION(error);
    trb_buffer_add(&merge->last_key, trb_buffer_text(&merge->resumed_key));
    trb_buffer_add(&merge->last_values, position->sort_values);
    TRB_TRY(trb_buffer_status(&merge->last_key, error));
    return trb_buffer_status(&merge->last_values, error);
}

/* The heap has the index of each cursor that has a head. */
static bool comes_before(const trb_merge *merge, size_t a, size_t b) {
    int order = compare_keys(&trb_range_cursors_at(&merge->cursors, a)->sort_key,
                             &trb_range_cursors_at(&merge->cursors, b)->sort_key);
    return order != 0 ? order < 0 : a < b;
}

static void sift_down(trb_merge *merge, size_t at) {
    size_t *heap = (size_t *)merge->heap.data, count = merge->heap.size / sizeof *heap;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && comes_before(merge, heap[child + 1], heap[child])) child++;
        if (!comes_before(merge, heap[child], heap[at])) return;
        size_t parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

/* Counts the cursor's head among the rows that it gave to the current run. */
static void note_tie(trb_merge *merge, trb_range_cursor *cursor) {
    trb_ties *ties = &cursor->ties;
    uint64_t number = 0;
    merge->lacks_row_numbers |= !trb_row_number(trb_page_head(&cursor->page), &number);
    if (cursor->run != merge->run) *ties = (trb_ties){number, number, number, 0};
    cursor->run = merge->run;
    if (number < ties->lowest) ties->lowest = number;
    if (number > ties->highest) ties->highest = number;
    /* The count starts where a continuation would: at this page, or at the first. */
    bool goes_on = number == ties->last && (merge->rereads || cursor->page.taken > 0);
    ties->rows_of_last = goes_on ? ties->rows_of_last + 1 : 1;
    ties->last = number;
}

static bool was_tie_read(trb_range_cursor *cursor) {
    trb_ties *ties = &cursor->resumed_ties;
    uint64_t number;
    if (cursor->resumed != TRB_SOME_READ) return cursor->resumed == TRB_ALL_READ;
    if (!trb_row_number(trb_page_head(&cursor->page), &number)) return false;
    if (number != ties->last) return number >= ties->lowest && number <= ties->highest;
    if (ties->rows_of_last == 0) return false;
    ties->rows_of_last--;
    return true;
}

/* Makes the sort key of the first row that no earlier process has read. */
static trb_status find_head(trb_merge *merge, trb_range_cursor *cursor, trb_error *error) {
    for (const trb_row *row; (row = trb_page_head(&cursor->page)); cursor->page.taken++) {
        trb_buffer_clear(&cursor->sort_key);
        TRB_TRY(trb_plan_add_sort_key(merge->plan, row->sort_values, &cursor->sort_key, error));
        int order = compare_keys(&cursor->sort_key, &merge->resumed_key);
        if (order > 0 || (order == 0 && !was_tie_read(cursor))) break;
        if (order == 0) note_tie(merge, cursor);
        merge->passed_over++;
    }
    cursor->is_in_heap = trb_page_head(&cursor->page) != NULL;
    merge->is_starved |= trb_range_cursor_needs_page(cursor);
    return TRB_OK;
}

trb_status trb_merge_settle(trb_merge *merge, trb_error *error) {
    merge->is_starved = false;
    merge->current = 0;
    trb_buffer_clear(&merge->heap);
    for (size_t i = 0; i < trb_range_cursors_count(&merge->cursors); i++) {
        trb_range_cursor *cursor = trb_range_cursors_at(&merge->cursors, i);
        if (merge->order == TRB_BY_SORT_KEY && !cursor->is_in_heap)
            TRB_TRY(find_head(merge, cursor, error));
        if (cursor->is_in_heap)
            trb_buffer_add(&merge->heap, (trb_text){(const char *)&i, sizeof i});
        if (trb_range_cursor_is_done(cursor)) trb_page_free(&cursor->page);
    }
    for (size_t at = merge->heap.size / sizeof at / 2; at > 0; at--) sift_down(merge, at - 1);
    return trb_buffer_status(&merge->heap, error);
}

trb_range_cursor *trb_merge_peek(trb_merge *merge) {
    if (merge->order == TRB_BY_SORT_KEY) {
        if (merge->is_starved || merge->heap.size == 0) return NULL;
        return trb_range_cursors_at(&merge->cursors, *(const size_t *)merge->heap.data);
    }
    for (; merge->current < trb_range_cursors_count(&merge->cursors); merge->current++) {
        trb_range_cursor *cursor = trb_range_cursors_at(&merge->cursors, merge->current);
        if (trb_page_head(&cursor->page)) return cursor;
        merge->is_starved |= !cursor->has_ended;
        if (merge->is_starved && merge->order == TRB_BY_RANGE) break;
    }
    return NULL;
}

static trb_status begin_run(trb_merge *merge, const trb_range_cursor *cursor, trb_error *error) {
    merge->run++;
    trb_buffer_clear(&merge->last_key);
    trb_buffer_add(&merge->last_key, trb_buffer_text(&cursor->sort_key));
    trb_buffer_clear(&merge->last_values);
    trb_buffer_add(&merge->last_values, trb_page_head(&cursor->page)->sort_values);
    TRB_TRY(trb_buffer_status(&merge->last_key, error));
    return trb_buffer_status(&merge->last_values, error);
}

trb_status trb_merge_take(trb_merge *merge, trb_range_cursor *cursor, trb_error *error) {
    if (merge->order != TRB_BY_SORT_KEY) {
        cursor->run = merge->run;
        cursor->page.taken++;
        return TRB_OK;
    }
    if (compare_keys(&cursor->sort_key, &merge->last_key) != 0)
        TRB_TRY(begin_run(merge, cursor, error));
    note_tie(merge, cursor);
    cursor->page.taken++;
    TRB_TRY(find_head(merge, cursor, error));
    if (!cursor->is_in_heap) {
        size_t *heap = (size_t *)merge->heap.data;
        merge->heap.size -= sizeof *heap;
        heap[0] = heap[merge->heap.size / sizeof *heap];
    }
    sift_down(merge, 0);
    return TRB_OK;
}

/* How many of the cursor's rows with the last sort key have been read. If it has no such row,
 * "none" and "all" are equally true. Then this gives "none" only if the cursor `before` it did, so
 * that the two can share a segment, which keeps the continuation short. */
static trb_progress progress_of(const trb_merge *merge, const trb_range_cursor *cursor,
                                trb_progress before) {
    bool is_past = trb_range_cursor_is_done(cursor) ||
                   (cursor->is_in_heap && compare_keys(&cursor->sort_key, &merge->last_key) != 0);
    if (cursor->run == merge->run) return is_past ? TRB_ALL_READ : TRB_SOME_READ;
    return is_past && before != TRB_NONE_READ ? TRB_ALL_READ : TRB_NONE_READ;
}

void trb_merge_locate(const trb_merge *merge, trb_position *position) {
    trb_progress progress = TRB_ALL_READ;
    position->sort_values = trb_buffer_text(&merge->last_values);
    for (size_t i = 0; i < trb_range_cursors_count(&merge->cursors); i++) {
        const trb_range_cursor *cursor = trb_range_cursors_at(&merge->cursors, i);
        bool has_head = trb_page_head(&cursor->page) != NULL;
        progress = progress_of(merge, cursor, progress);
        trb_segment segment = {cursor->target.span, progress, TRB_NO_TEXT, cursor->ties};
        if (!merge->rereads) {
            segment.token = trb_buffer_text(has_head ? &cursor->page_token : &cursor->next_token);
            if (cursor->page.taken == 0 || !has_head) segment.ties.rows_of_last = 0;
        }
        if (progress != TRB_ALL_READ || merge->order == TRB_BY_SORT_KEY)
            trb_position_add(position, &segment);
    }
}

void trb_merge_free(trb_merge *merge) {
    trb_range_cursors_free(&merge->cursors);
    trb_buffer_free(&merge->heap);
    trb_buffer_free(&merge->resumed_key);
    trb_buffer_free(&merge->last_key);
    trb_buffer_free(&merge->last_values);
    *merge = (trb_merge){0};
}
