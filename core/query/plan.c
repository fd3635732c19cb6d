#include "query/plan.h"

#include "query/sort_key.h"
#include "json/lookup.h"

/* Each reader of a part gives NULL, or what it found that we cannot do. */
#define UNKNOWN "a plan of an unknown form"

static bool is_set(trb_text value) {
    return value.data && !trb_text_equal(value, TRB_TEXT("null")) &&
           !trb_text_equal(value, TRB_TEXT("false"));
}

static bool is_string(trb_text value) { return value.size >= 2 && value.data[0] == '"'; }

static const char *read_order(trb_plan *plan, trb_text info) {
    trb_json_reader directions = trb_json_elements(trb_json_member(info, "orderBy"));
    trb_json_reader expressions = trb_json_elements(trb_json_member(info, "orderByExpressions"));
    for (trb_text direction, expression; trb_json_take(&directions, &direction);) {
        bool descending = trb_text_equal(direction, TRB_TEXT("\"Descending\""));
        if (plan->sort_count == TRB_MAX_SORT_COLUMNS) return "an ORDER BY of over 32 values";
        if (!trb_json_take(&expressions, &expression) || !is_string(expression) ||
            (!descending && !trb_text_equal(direction, TRB_TEXT("\"Ascending\""))))
            return UNKNOWN;
        plan->sort_expressions[plan->sort_count] = expression;
        plan->descending[plan->sort_count++] = descending;
    }
    return NULL;
}

static bool read_count(trb_text info, const char *name, int64_t *count) {
    trb_text value = trb_json_member(info, name);
    return !is_set(value) || trb_text_to_natural(value, count);
}

static const char *read_limits(trb_plan *plan, trb_text info) {
    int64_t top = TRB_NO_LIMIT, limit = TRB_NO_LIMIT;
    if (!read_count(info, "top", &top) || !read_count(info, "limit", &limit) ||
        !read_count(info, "offset", &plan->offset))
        return UNKNOWN;
    if (top < limit) limit = top;
    plan->end = limit < TRB_NO_LIMIT - plan->offset ? plan->offset + limit : TRB_NO_LIMIT;
    return NULL;
}

static const char *read_distinct(trb_plan *plan, trb_text info) {
    trb_text type = trb_json_member(info, "distinctType");
    if (!is_set(type) || trb_text_equal(type, TRB_TEXT("\"None\""))) return NULL;
    bool is_ordered = trb_text_equal(type, TRB_TEXT("\"Ordered\""));
    plan->distinct = is_ordered ? TRB_DISTINCT_IN_ORDER : TRB_DISTINCT;
    return is_ordered || trb_text_equal(type, TRB_TEXT("\"Unordered\"")) ? NULL : UNKNOWN;
}

static const char *add_column(trb_plan *plan, trb_text aggregate, const char *alias) {
    static const char *const names[] = {
        [TRB_PLAIN] = "null",     [TRB_COUNT_OF] = "\"Count\"", [TRB_SUM_OF] = "\"Sum\"",
        [TRB_MIN_OF] = "\"Min\"", [TRB_MAX_OF] = "\"Max\"",     [TRB_AVG_OF] = "\"Average\""};
    for (size_t i = 0; i < TRB_COUNT(names); i++) {
        if (!trb_text_equal(aggregate, trb_text_of(names[i]))) continue;
        trb_column column = {(trb_aggregate)i, alias};
        trb_buffer_add(&plan->columns, (trb_text){(const char *)&column, sizeof column});
        return NULL;
    }
    return "an aggregate other than COUNT, SUM, MIN, MAX and AVG";
}

/* It ends each alias with a NUL in place of its quote, so nothing can read the plan after it. */
static const char *read_aliases(trb_plan *plan, trb_text aliases) {
    trb_json_reader reader = trb_json_open(aliases.data ? aliases : TRB_TEXT(""));
    if (trb_json_read(&reader).kind != TRB_JSON_OBJECT) return NULL;
    for (trb_text alias; trb_json_next_member(&reader, &alias);) {
        const char *start = reader.at;
        trb_json_skip(&reader, trb_json_read(&reader));
        plan->json.data[alias.data + alias.size - plan->json.data] = '\0';
        const char *problem =
            add_column(plan, trb_text_trim(trb_text_between(start, reader.at)), alias.data);
        if (problem) return problem;
    }
    return NULL;
}

static const char *read_columns(trb_plan *plan, trb_text info) {
    trb_text aggregates = trb_json_member(info, "aggregates"), only = TRB_TEXT("null");
    size_t count = trb_json_count(aggregates);
    plan->has_groups = trb_json_count(trb_json_member(info, "groupByExpressions")) > 0;
    if (plan->has_groups && plan->sort_count > 0) return "ORDER BY together with GROUP BY";
    bool combines = plan->has_groups || count > 0;
    if (is_set(trb_json_member(info, "hasSelectValue"))) {
        trb_json_reader list = trb_json_elements(aggregates);
        if (count > 1) return "several aggregates in one expression";
        if (count == 1) trb_json_take(&list, &only);
        return combines ? add_column(plan, only, NULL) : NULL;
    }
    const char *problem = read_aliases(plan, trb_json_member(info, "groupByAliasToAggregateType"));
    return !problem && combines && !trb_plan_combines(plan) ? UNKNOWN : problem;
}

static const char *read_plan(trb_plan *plan, trb_text json) {
    static const char *(*const parts[])(trb_plan *, trb_text) = {read_order, read_limits,
                                                                 read_distinct, read_columns};
    trb_text info = trb_json_member(json, "queryInfo");
    trb_text sql = trb_json_member(info, "rewrittenQuery");
    if (is_set(trb_json_member(json, "hybridSearchQueryInfo"))) return "a full-text or hybrid rank";
    if (!info.data || info.data[0] != '{') return "a plan, and this server gives none";
    if (is_set(trb_json_member(info, "hasNonStreamingOrderBy"))) return "a vector search";
    if (is_set(trb_json_member(info, "dCountInfo"))) return "a COUNT of DISTINCT values";
    if (is_set(sql) && sql.size > 2 && trb_json_text(sql, &plan->sql).size == 0) return UNKNOWN;
    plan->ranges = trb_json_member(json, "queryRanges");
    const char *problem = NULL;
    for (size_t i = 0; i < TRB_COUNT(parts) && !problem; i++) problem = parts[i](plan, info);
    return problem;
}

trb_status trb_plan_read(trb_plan *plan, trb_text reply, trb_error *error) {
    trb_buffer_add(&plan->json, reply);
    TRB_TRY(trb_buffer_status(&plan->json, error));
    const char *problem = read_plan(plan, trb_buffer_text(&plan->json));
    TRB_TRY(trb_buffer_status(&plan->sql, error));
    TRB_TRY(trb_buffer_status(&plan->columns, error));
    if (!problem) return TRB_OK;
    trb_error_set(error, TRB_BAD_REQUEST, "the query cannot run across partitions: it needs %s",
                  problem);
    error->reason = "cross_partition";
    return TRB_BAD_REQUEST;
}

static int compare_bound(trb_text string, const trb_epk *epk) {
    return trb_epk_compare_text((trb_text){string.data + 1, string.size - 2},
                                trb_text_of(epk->hex));
}

/* In doubt it says yes, since the service applies the WHERE anyway. */
bool trb_plan_covers(const trb_plan *plan, const trb_span *span) {
    trb_json_reader list = trb_json_elements(plan->ranges);
    for (trb_text range; trb_json_take(&list, &range);) {
        trb_text min = trb_json_member(range, "min"), max = trb_json_member(range, "max");
        if (!is_string(min) || !is_string(max) ||
            (compare_bound(min, &span->max) < 0 && compare_bound(max, &span->min) >= 0))
            return true;
    }
    return list.problem != NULL;
}

trb_status trb_plan_add_sort_key(const trb_plan *plan, trb_text items, trb_buffer *out,
                                 trb_error *error) {
    trb_json_reader list = trb_json_elements(items);
    trb_text item;
    size_t count = 0;
    for (; trb_json_take(&list, &item) && count < plan->sort_count; count++)
        TRB_TRY(trb_sort_key_add_scalar(out, trb_json_member(item, "item"), plan->descending[count],
                                        error));
    if (count == plan->sort_count && !item.data && !list.problem) return TRB_OK;
    return TRB_FAIL(error, TRB_UNAVAILABLE, "a row came without the values that it is sorted by");
}

void trb_plan_free(trb_plan *plan) {
    trb_buffer_free(&plan->json);
    trb_buffer_free(&plan->sql);
    trb_buffer_free(&plan->columns);
    *plan = TRB_EMPTY_PLAN;
}
