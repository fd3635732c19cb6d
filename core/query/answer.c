#include "query/answer.h"

static trb_status check_memory(const trb_answer *answer, trb_error *error) {
    if (trb_value_set_memory(&answer->seen) + trb_groups_memory(&answer->groups) <=
        TRB_MAX_QUERY_MEMORY)
        return TRB_OK;
    trb_error_set(error, TRB_TOO_LARGE,
                  "the query's DISTINCT values or groups take more than %d MiB: narrow it, or use "
                  "ORDER BY and combine neighbouring rows in Lua",
                  TRB_MAX_QUERY_MEMORY / (1024 * 1024));
    error->reason = "groups";
    return TRB_TOO_LARGE;
}

static trb_status is_repeat(trb_answer *answer, const trb_merge *merge, trb_text value,
                            bool *repeats, trb_error *error) {
    if (merge->plan->distinct == TRB_DISTINCT_IN_ORDER && answer->seen_run != merge->run)
        trb_value_set_free(&answer->seen);
    answer->seen_run = merge->run;
    size_t number, known = answer->seen.count;
    TRB_TRY(trb_value_set_add(&answer->seen, value, &number, error));
    *repeats = number < known;
    return check_memory(answer, error);
}

/* An undefined value is left out, but counts, as it did towards its range's own limit. */
static trb_status add_row(trb_answer *answer, const trb_merge *merge, trb_text value,
                          trb_error *error) {
    bool repeats = false;
    if (merge->plan->distinct != TRB_KEEP_REPEATS)
        TRB_TRY(is_repeat(answer, merge, value, &repeats, error));
    if (repeats || answer->position++ < merge->plan->offset || value.size == 0) return TRB_OK;
    if (answer->count == 0) trb_buffer_clear(&answer->page);
    trb_buffer_add_char(&answer->page, answer->count++ > 0 ? ',' : '[');
    trb_buffer_add(&answer->page, value);
    return trb_buffer_status(&answer->page, error);
}

/* A continuation can point only between the pages of an unsorted cursor, so those stay whole. */
static bool is_full(const trb_answer *answer, const trb_merge *merge,
                    const trb_range_cursor *next) {
    if (merge->order != TRB_BY_RANGE) return answer->count >= answer->page_size;
    return answer->count > 0 && next->page.taken == 0 &&
           answer->count + next->page.count > answer->page_size;
}

static trb_status pass_rows(trb_answer *answer, trb_merge *merge, bool *is_ready,
                            trb_error *error) {
    for (;;) {
        if (merge->rereads) answer->position += merge->passed_over;
        merge->passed_over = 0;
        trb_range_cursor *cursor = trb_merge_peek(merge);
        answer->is_complete =
            answer->position >= merge->plan->end || (!cursor && !merge->is_starved);
        if (answer->is_complete || !cursor || is_full(answer, merge, cursor)) break;
        trb_text value = trb_page_head(&cursor->page)->value;
        TRB_TRY(trb_merge_take(merge, cursor, error));
        TRB_TRY(add_row(answer, merge, value, error));
    }
    /* A sorted merge is starved whenever one page runs out, which would make for tiny pages. */
    bool waits_for_more = merge->order == TRB_BY_SORT_KEY && !answer->is_complete &&
                          answer->count < answer->page_size;
    *is_ready = answer->count > 0 && !waits_for_more;
    return TRB_OK;
}

static trb_status combine_rows(trb_answer *answer, trb_merge *merge, trb_error *error) {
    for (trb_range_cursor *cursor; (cursor = trb_merge_peek(merge));) {
        trb_text value = trb_page_head(&cursor->page)->value;
        TRB_TRY(trb_merge_take(merge, cursor, error));
        TRB_TRY(trb_groups_add(&answer->groups, merge->plan, value, error));
        TRB_TRY(check_memory(answer, error));
    }
    return TRB_OK;
}

static trb_status pass_groups(trb_answer *answer, const trb_merge *merge, trb_error *error) {
    trb_buffer *row = &answer->group_row;
    TRB_TRY(trb_groups_close(&answer->groups, merge->plan, error));
    for (;;) {
        answer->is_complete =
            answer->position >= merge->plan->end || answer->groups_written == answer->groups.count;
        if (answer->is_complete || answer->count >= answer->page_size) return TRB_OK;
        trb_buffer_clear(row);
        trb_groups_write(&answer->groups, merge->plan, answer->groups_written++, row);
        TRB_TRY(trb_buffer_status(row, error));
        if (row->size > 0) TRB_TRY(add_row(answer, merge, trb_buffer_text(row), error));
    }
}

trb_status trb_answer_fill(trb_answer *answer, trb_merge *merge, bool *is_ready, trb_error *error) {
    TRB_TRY(trb_merge_settle(merge, error));
    if (!trb_plan_combines(merge->plan)) return pass_rows(answer, merge, is_ready, error);
    TRB_TRY(combine_rows(answer, merge, error));
    if (!merge->is_starved) TRB_TRY(pass_groups(answer, merge, error));
    *is_ready = answer->count > 0;
    return TRB_OK;
}

void trb_answer_free(trb_answer *answer) {
    trb_buffer_free(&answer->page);
    trb_buffer_free(&answer->group_row);
    trb_value_set_free(&answer->seen);
    trb_groups_free(&answer->groups);
}
