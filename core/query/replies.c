/* What each reply, and each refusal, means for a query. */
#include "query/query_state.h"
#include "json/lookup.h"

static trb_range_cursor *take_asked(trb_query *query, size_t number) {
    size_t index = query->asked[number];
    query->asked[number] = ANSWERED;
    return query->phase == READING ? trb_range_cursors_at(&query->merge.cursors, index) : NULL;
}

static trb_status refuse_parts(trb_error *error) {
    trb_error_set(error, TRB_BAD_REQUEST,
                  "the service answered in several pages, each with its own aggregates, groups or "
                  "DISTINCT values, and has no plan by which to combine them: narrow the query, or "
                  "select the values and add them up in Lua");
    error->reason = "partial_results";
    return TRB_BAD_REQUEST;
}

/* Whether the gateway may yet serve the query alone. It refuses what it cannot answer whole. */
static bool can_do_without_plan(const trb_query *query) {
    return query->scope == TRB_EVERY_KEY && !query->is_resumed && !query->came_in_parts &&
           query->answer.position == 0 && query->stalls == 0;
}

static trb_status on_plan(trb_query *query, trb_text reply, trb_error *error) {
    trb_status status = trb_plan_read(&query->plan, reply, &query->plan_refusal);
    if (status == TRB_OK) return trb_query_start_planned(query, error);
    if (status == TRB_BAD_REQUEST && query->came_in_parts) return refuse_parts(error);
    if (status == TRB_BAD_REQUEST && can_do_without_plan(query))
        return trb_query_start_direct(query, error);
    *error = query->plan_refusal;
    return status;
}

static trb_status on_ranges(trb_query *query, const trb_response *response, trb_text reply,
                            trb_error *error) {
    if (response->status != 304)
        return trb_range_reader_add(&query->ranges, reply, response->etag, error);
    if (trb_range_reader_finish(&query->ranges, &query->container->ranges))
        return trb_query_aim(query, error);
    query->stalls++;
    query->must_wait = true;
    return TRB_OK;
}

/* A container that was made again uses the same range ids, for other keys. */
static trb_status check_container(trb_query *query, bool *is_usable, trb_error *error) {
    trb_buffer storage = {0};
    trb_text rid = trb_json_text(query->incoming.container_rid, &storage);
    bool is_another = trb_rids_differ(rid, trb_buffer_text(&query->container_rid));
    *is_usable = !trb_rids_differ(rid, trb_buffer_text(&query->mapped_rid));
    query->is_map_stale |= !*is_usable;
    if (*is_usable && query->container_rid.size == 0) trb_buffer_add(&query->container_rid, rid);
    query->container_rid.failed |= storage.failed;
    trb_buffer_free(&storage);
    if (!is_another) return trb_buffer_status(&query->container_rid, error);
    if (query->is_resumed) return TRB_WRONG_CONTINUATION(error);
    trb_error_set(error, TRB_NOT_FOUND, "the container was replaced while the query ran");
    error->reason = "container";
    return TRB_NOT_FOUND;
}

static trb_status on_page(trb_query *query, trb_range_cursor *cursor, trb_text token,
                          trb_text reply, trb_error *error) {
    bool is_usable;
    TRB_TRY(trb_page_read(&query->incoming, reply, query->plan.sort_count > 0, error));
    TRB_TRY(check_container(query, &is_usable, error));
    if (!is_usable) return TRB_OK;

    /* A cursor usually asks for a page only once it has no rows left. But a direct query with an
     * aggregate or groups reads to the end first, to be sure that one page is its whole answer. If
     * a second page has rows, each is only a part, and it takes a plan to combine them. */
    if (!trb_page_head(&cursor->page)) {
        trb_page spent = cursor->page;
        cursor->page = query->incoming;
        query->incoming = spent;
    } else if (query->incoming.count > 0) {
        if (query->scope == TRB_EVERY_KEY) return refuse_parts(error);
        query->came_in_parts = true;
        query->phase = PLANNING;
    }
    return trb_range_cursor_turn(cursor, token, error);
}

bool trb_query_receive(trb_query *query, size_t number, const trb_response *response,
                       trb_text reply) {
    trb_range_cursor *cursor = take_asked(query, number);
    trb_error *error = &query->failure;
    if (error->code != TRB_OK) return false;
    switch (query->phase) {
    case READING:
        (void)on_page(query, cursor, response->continuation, reply, error);
        return !query->is_map_stale;
    case PLANNING: (void)on_plan(query, reply, error); break;
    case MAPPING: (void)on_ranges(query, response, reply, error); break;
    default:
        query->phase = STARTING; /* the exchange has told the container */
        if (query->container->key_parts == 0)
            trb_error_set(error, TRB_UNAVAILABLE, "the container came without its partition key");
    }
    return false;
}

static bool recover_cursor(trb_query *query, const trb_range_cursor *cursor, int status,
                           int substatus) {
    if (cursor->target.range_id[0] && trb_range_is_gone(status, substatus)) {
        query->is_map_stale = true;
        return true;
    }
    if (status == 400 && substatus == TRB_NEEDS_QUERY_PLAN && query->plan_refusal.code != TRB_OK)
        query->failure = query->plan_refusal;
    if (status == 400 && substatus == TRB_WRONG_PARTITION_KEY && query->key.size > 0) {
        trb_error_set(&query->failure, TRB_ARGUMENT,
                      "the container's partition key has another number of parts: give it, or its "
                      "prefix, as a list");
        return true;
    }
    bool sent_callers_token = !cursor->has_answered && cursor->next_token.size > 0;
    if (status == 400 && sent_callers_token) (void)TRB_WRONG_CONTINUATION(&query->failure);
    return query->failure.code != TRB_OK;
}

bool trb_query_recover(trb_query *query, size_t number, int status, int substatus) {
    const trb_range_cursor *cursor = take_asked(query, number);
    if (cursor) return recover_cursor(query, cursor, status, substatus);
    /* A credential may be allowed to query, and not to read the ranges. */
    if (status != 400 && status != 403) return false;
    if (query->came_in_parts) (void)refuse_parts(&query->failure);
    else if (can_do_without_plan(query)) (void)trb_query_start_direct(query, &query->failure);
    else return false;
    return true;
}
