#include "query/query.h"

#include <stdlib.h>

#include "query/query_state.h"
#include "query/sort_key.h"
#include "query/statement.h"
#include "json/lookup.h"

/* By sort keys, so that LuaJIT's 1 and Lua 5.4's 1.0 make the same query. */
static trb_status identify(trb_query *query, trb_buffer *scratch, trb_error *error) {
    TRB_TRY(trb_scope_add_identity(scratch, query->container, trb_buffer_text(&query->key), error));
    TRB_TRY(trb_sort_key_add(scratch, trb_buffer_text(&query->body), error));
    return trb_digest_of(trb_buffer_text(scratch), &query->identity, error);
}

static trb_status read_options(trb_query *query, const trb_query_options *options,
                               trb_buffer *scratch, trb_error *error) {
    trb_buffer_add(&query->body, options->body);
    trb_scope_add_key(&query->key, options->partition_key);
    query->shape = trb_shape_of(trb_json_text(trb_json_member(options->body, "query"), scratch));
    TRB_TRY(trb_buffer_status(&query->body, error));
    TRB_TRY(trb_buffer_status(&query->key, error));
    scratch->size = 0;
    TRB_TRY(identify(query, scratch, error));
    if (!query->is_resumed) return TRB_OK;

    TRB_TRY(trb_continuation_read(options->continuation, &query->identity, &query->start, error));
    if (!trb_query_can_resume(query)) return TRB_WRONG_CONTINUATION(error);
    trb_buffer_add(&query->container_rid, query->start.container_rid);
    return trb_buffer_status(&query->container_rid, error);
}

trb_status trb_query_new(const trb_query_options *options, trb_query **query, trb_error *error) {
    trb_query *made = malloc(sizeof *made);
    if (!made) return TRB_OUT_OF_MEMORY(error);
    *made = (trb_query){
        .container = options->container,
        .may_be_prefix = options->may_be_prefix,
        .page_size = options->page_size,
        .is_resumed = options->continuation.data != NULL,
        .span = TRB_ALL_KEYS,
        .plan = TRB_EMPTY_PLAN,
        .answer.page_size = (size_t)trb_rows_in_a_page(options->page_size),
        .lookahead = 1,
    };
    trb_buffer scratch = {0};
    trb_status status = read_options(made, options, &scratch, error);
    trb_buffer_free(&scratch);
    if (status == TRB_OK) *query = made;
    else trb_query_free(made);
    return status;
}

/* Frees the pages at once, since a collector would not know how large they are. */
static void end(trb_query *query) {
    query->phase = ENDED;
    trb_merge_free(&query->merge);
    trb_answer_free(&query->answer);
    trb_page_free(&query->incoming);
    trb_range_reader_free(&query->ranges);
}

void trb_query_free(trb_query *query) {
    if (!query) return;
    end(query);
    trb_plan_free(&query->plan);
    trb_position_free(&query->start);
    trb_buffer_free(&query->body);
    trb_buffer_free(&query->key);
    trb_buffer_free(&query->mapped_rid);
    trb_buffer_free(&query->container_rid);
    free(query);
}

static trb_status start(trb_query *query, trb_error *error) {
    TRB_TRY(trb_scope_find(query->container, trb_buffer_text(&query->key), query->may_be_prefix,
                           &query->scope, &query->span, error));
    if (query->scope == TRB_KEY_OR_PREFIX) query->phase = DESCRIBING;
    else if (query->scope == TRB_ONE_KEY || query->start.is_direct)
        return trb_query_start_direct(query, error);
    else query->phase = PLANNING;
    return TRB_OK;
}

/* A merge by range starts with one request, which is often all that its caller wants. */
static void ask_cursors(trb_query *query) {
    const trb_range_cursors *cursors = &query->merge.cursors;
    size_t reach = query->merge.order == TRB_BY_RANGE ? query->lookahead : SIZE_MAX;
    for (size_t i = 0; i < trb_range_cursors_count(cursors) && reach > 0; i++) {
        const trb_range_cursor *cursor = trb_range_cursors_at(cursors, i);
        reach -= !trb_range_cursor_is_done(cursor);
        if (trb_range_cursor_needs_page(cursor) && query->asked_count < TRB_MAX_RANGES_AT_ONCE)
            query->asked[query->asked_count++] = i;
    }
    if (query->lookahead < TRB_MAX_RANGES_AT_ONCE) query->lookahead *= 2;
}

static void ask_one(trb_query *query) { query->asked[query->asked_count++] = 0; }

static trb_status read_on(trb_query *query, trb_query_step *step, trb_error *error) {
    trb_answer *answer = &query->answer;
    bool is_ready = false;
    if (needs_one_page(query) && !trb_range_cursors_at(&query->merge.cursors, 0)->has_ended) {
        ask_one(query);
        return TRB_OK;
    }
    if (!answer->is_complete) TRB_TRY(trb_answer_fill(answer, &query->merge, &is_ready, error));
    if (is_ready) {
        trb_buffer_add_char(&answer->page, ']');
        answer->count = 0;
        *step = (trb_query_step){TRB_QUERY_DELIVER, .rows = &answer->page};
        return trb_buffer_status(&answer->page, error);
    }
    if (answer->is_complete) end(query);
    else ask_cursors(query);
    return TRB_OK;
}

/* A range that is gone has the map read at once; and after a pause, if that did not help. */
static trb_status review_map(trb_query *query, bool has_asked, trb_error *error) {
    if (query->phase == READING && query->is_map_stale) {
        query->phase = MAPPING;
        query->must_wait = query->stalls++ > 0;
    } else if (query->phase == READING && has_asked) {
        query->stalls = 0;
    } else if (query->phase == MAPPING && !query->is_map_stale &&
               trb_range_map_is_known(&query->container->ranges)) {
        return trb_query_aim(query, error);
    }
    return TRB_OK;
}

static trb_status choose(trb_query *query, trb_query_step *step, trb_error *error) {
    bool has_asked = query->asked_count > 0 && query->asked_for_pages;
    query->asked_count = 0;
    if (query->phase == STARTING) TRB_TRY(start(query, error));
    TRB_TRY(review_map(query, has_asked, error));
    if (query->must_wait) {
        query->must_wait = false;
        *step = (trb_query_step){TRB_QUERY_WAIT, .seconds = trb_range_pause(query->stalls)};
    } else if (query->phase == READING) {
        TRB_TRY(read_on(query, step, error));
    } else if (query->phase != ENDED) {
        ask_one(query);
    }
    query->asked_for_pages = query->phase == READING;
    if (query->asked_count > 0)
        *step = (trb_query_step){TRB_QUERY_ASK, .count = query->asked_count};
    return TRB_OK;
}

trb_status trb_query_advance(trb_query *query, trb_query_step *step, trb_error *error) {
    *step = (trb_query_step){.action = TRB_QUERY_FINISH};
    if (query->failure.code == TRB_OK && choose(query, step, &query->failure) == TRB_OK)
        return TRB_OK;
    query->asked_count = 0;
    end(query);
    *error = query->failure;
    return error->code;
}

static size_t memory_of(const trb_page *page) { return page->json.size + page->rows.size; }

size_t trb_query_memory(const trb_query *query) {
    const trb_answer *answer = &query->answer;
    size_t bytes = memory_of(&query->incoming) + answer->page.size +
                   trb_value_set_memory(&answer->seen) + trb_groups_memory(&answer->groups);
    for (size_t i = 0; i < trb_range_cursors_count(&query->merge.cursors); i++)
        bytes += memory_of(&trb_range_cursors_at(&query->merge.cursors, i)->page);
    return bytes;
}

bool trb_query_is_asking(const trb_query *query, size_t number) {
    return number < query->asked_count && query->asked[number] != ANSWERED;
}

static int64_t page_size_to_ask(const trb_query *query) {
    const trb_plan *plan = &query->plan;
    if (needs_one_page(query) || (trb_plan_combines(plan) && query->page_size == 0)) return -1;
    /* Rows that will be passed over come in large pages. */
    int64_t unwanted = query->merge.rereads ? query->start.rows : 0;
    if (unwanted < plan->offset) unwanted = plan->offset;
    if (query->merge.order != TRB_BY_SORT_KEY || query->answer.position >= unwanted)
        return query->page_size;
    return unwanted < TRB_LARGE_PAGE ? unwanted + (int64_t)query->answer.page_size : -1;
}

static void request_page(const trb_query *query, const trb_range_cursor *cursor,
                         trb_operation *operation, trb_buffer *body) {
    operation->kind = TRB_QUERY;
    operation->page_size = page_size_to_ask(query);
    if (cursor->target.range_id[0]) operation->target = &cursor->target;
    if (cursor->next_token.size > 0) operation->continuation = trb_buffer_text(&cursor->next_token);
    trb_start start = {query->merge.rereads ? TRB_NO_TEXT : query->start.sort_values,
                       .is_inclusive = cursor->resumed != TRB_ALL_READ};
    trb_statement_write(body, &query->plan, trb_buffer_text(&query->body), start);
}

void trb_query_request(const trb_query *query, size_t number, trb_operation *operation,
                       trb_buffer *body) {
    operation->container = query->container;
    if (query->scope == TRB_ONE_KEY) trb_scope_address(trb_buffer_text(&query->key), operation);
    switch (query->phase) {
    case READING:
        request_page(query, trb_range_cursors_at(&query->merge.cursors, query->asked[number]),
                     operation, body);
        break;
    case PLANNING:
        operation->kind = TRB_PLAN_QUERY;
        trb_buffer_add(body, trb_buffer_text(&query->body));
        break;
    case MAPPING:
        operation->kind = TRB_READ_RANGES;
        operation->if_none_match = trb_range_reader_etag(&query->ranges);
        break;
    default: operation->kind = TRB_READ_CONTAINER;
    }
}
