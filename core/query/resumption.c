/* Between a query's cursors and its continuation. Whatever a continuation says, the cursors stay
 * inside the query's own keys, and give no more rows than its limit. A sorted or direct query
 * counts its earlier rows again. An unsorted one takes their count on trust, so a forged
 * continuation can lead it to rows that lie past its limit, or before its offset. */
#include "query/query_state.h"
#include "query/statement.h"

static bool has_groups_or_distinct(const trb_query *query) {
    return query->shape.has_groups || query->shape.is_distinct || query->plan.has_groups ||
           query->plan.distinct != TRB_KEEP_REPEATS;
}

bool trb_query_can_resume(const trb_query *query) {
    return !has_groups_or_distinct(query) && !query->shape.has_aggregate &&
           !trb_plan_combines(&query->plan);
}

static trb_status start_afresh(trb_query *query, trb_error *error) {
    trb_position first = {0};
    trb_position_add(&first, &(trb_segment){.span = query->span});
    trb_status status = trb_buffer_status(&first.segments, error);
    if (status == TRB_OK) status = trb_merge_start(&query->merge, &first, error);
    trb_position_free(&first);
    return status;
}

/* The service's token has the count that is left of a limit, and a stranger could raise it. So a
 * limited query starts again, and passes over the rows that were delivered. */
trb_status trb_query_start_direct(trb_query *query, trb_error *error) {
    const trb_position *start = &query->start;
    trb_plan_free(&query->plan);
    trb_merge_free(&query->merge);
    query->merge = (trb_merge){.plan = &query->plan, .order = TRB_BY_RANGE};
    query->is_direct = true;
    query->phase = READING;
    if (query->shape.is_distinct && !needs_one_page(query)) query->plan.distinct = TRB_DISTINCT;
    if (!query->is_resumed) return start_afresh(query, error);

    if (!start->is_direct || query->scope == TRB_KEY_PREFIX || start->sort_values.size > 0 ||
        start->segments.size != sizeof(trb_segment))
        return TRB_WRONG_CONTINUATION(error);
    if (!query->shape.is_limited) return trb_merge_start(&query->merge, start, error);
    query->plan.offset = start->rows;
    return start_afresh(query, error);
}

/* A sorted query's segments leave no gap: the rows of one would not count towards its limit. */
static bool fits_the_query(const trb_query *query, const trb_position *start) {
    size_t count;
    const trb_segment *segments = trb_position_segments(start, &count);
    bool is_sorted = query->plan.sort_count > 0;
    const trb_epk *reached = &query->span.min;
    for (size_t i = 0; i < count; i++) {
        int gap = trb_epk_compare(&segments[i].span.min, reached);
        if (is_sorted ? gap != 0 : gap < 0 || segments[i].progress == TRB_ALL_READ) return false;
        reached = &segments[i].span.max;
    }
    int gap = trb_epk_compare(&query->span.max, reached);
    return (is_sorted ? gap == 0 : gap >= 0) && is_sorted == (start->sort_values.size > 0) &&
           trb_query_can_resume(query);
}

trb_status trb_query_start_planned(trb_query *query, trb_error *error) {
    const trb_plan *plan = &query->plan;
    trb_merge *merge = &query->merge;
    trb_merge_free(merge);
    merge->plan = plan;
    merge->order = plan->sort_count > 0          ? TRB_BY_SORT_KEY
                   : trb_query_can_resume(query) ? TRB_BY_RANGE
                                                 : TRB_AS_THEY_COME;
    merge->rereads =
        plan->sort_count > 0 && (trb_plan_is_limited(plan) || !trb_statement_can_start_later(plan));
    query->is_direct = false;
    query->phase = query->scope == TRB_ONE_KEY ? READING : MAPPING;
    if (!query->is_resumed) return start_afresh(query, error);

    if (!fits_the_query(query, &query->start)) return TRB_WRONG_CONTINUATION(error);
    if (plan->sort_count == 0) query->answer.position = query->start.rows;
    return trb_merge_start(merge, &query->start, error);
}

trb_status trb_query_aim(trb_query *query, trb_error *error) {
    const trb_range_map *map = &query->container->ranges;
    query->phase = READING;
    query->is_map_stale = false;
    trb_buffer_clear(&query->mapped_rid);
    trb_buffer_add(&query->mapped_rid, trb_buffer_text(&map->container_rid));
    TRB_TRY(trb_buffer_status(&query->mapped_rid, error));
    return trb_range_cursors_aim(&query->merge.cursors, map, &query->plan, error);
}

static trb_status refuse(trb_error *error, const char *why) {
    trb_error_set(error, TRB_INVALID_OPERATION,
                  "the query cannot be resumed, since %s: read it with next, each or all", why);
    error->reason = "not_resumable";
    return TRB_INVALID_OPERATION;
}

/* DISTINCT and GROUP BY are refused even if one page holds them, or they would work until the data
 * grew. */
trb_status trb_query_continuation(const trb_query *query, trb_buffer *out, trb_error *error) {
    if (has_groups_or_distinct(query))
        return refuse(error, "DISTINCT and GROUP BY depend on all earlier rows");
    if (query->phase == STARTING || query->failure.code != TRB_OK || query->answer.is_complete)
        return TRB_OK;
    if (query->phase != READING || !trb_query_can_resume(query) || query->merge.lacks_row_numbers)
        return refuse(error, "its rows have no position");

    trb_position position = {.is_direct = query->is_direct,
                             .rows = query->answer.position,
                             .container_rid = trb_buffer_text(&query->container_rid)};
    trb_merge_locate(&query->merge, &position);
    trb_status status = trb_continuation_write(&position, &query->identity, out, error);
    trb_position_free(&position);
    return status;
}
