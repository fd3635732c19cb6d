#include "sqlite/search.h"

#include <stdio.h>

#include "json/writer.h"

#define KEYS_IN_RANGE "SELECT key FROM index_keys WHERE index_id = ? AND key >= ? AND key < ?"

/* How many keys a step may walk: where each leads to lookups, and where it is only counted. */
enum { KEYS_TO_LOOK_UP = 1000, KEYS_TO_COUNT = 20000 };

enum { PARAMETERS_OF_A_CONDITION = 3, MAX_PIECE_BYTES = 128 };

typedef struct {
    trb_search search;
    int64_t indexes[TRB_MAX_INDEXES];
    bool is_empty;
    size_t walked;       /* the condition whose keys are walked; the others' are looked up */
    trb_index_key fence; /* where the first condition's range was cut short, if it was */
} plan;

static void bind_condition(sqlite3_stmt *statement, int first, const plan *planned,
                           size_t condition) {
    const trb_index_range *range = &planned->search.conditions[condition].range;
    sqlite3_bind_int64(statement, first, planned->indexes[condition]);
    trb_sqlite_bind_key(statement, first + 1, &range->from);
    trb_sqlite_bind_key(statement, first + 2, &range->before);
}

static trb_status find_indexes(trb_sqlite *store, plan *planned, trb_error *error) {
    const trb_search *search = &planned->search;
    bool has_indexes;
    TRB_TRY(trb_sqlite_has_indexes(store, &has_indexes, error));
    planned->is_empty = !has_indexes;
    for (size_t condition = 0; condition < search->count && !planned->is_empty; condition++) {
        TRB_TRY(trb_sqlite_find_index(store, search->type, search->conditions[condition].name,
                                      &planned->indexes[condition], error));
        planned->is_empty = planned->indexes[condition] == 0;
    }
    return TRB_OK;
}

/* The key at which a walk has met `keys` of a condition's; or an empty one, if it has fewer. */
static trb_status find_fence(trb_sqlite *store, const plan *planned, size_t condition, int64_t keys,
                             trb_index_key *fence, trb_error *error) {
    const char *sql = planned->search.descending ? KEYS_IN_RANGE
                          " ORDER BY key DESC LIMIT 1 OFFSET ?"
                                                 : KEYS_IN_RANGE " ORDER BY key LIMIT 1 OFFSET ?";
    sqlite3_stmt *query;
    TRB_TRY(trb_sqlite_prepare(store, sql, &query, error));
    bind_condition(query, 1, planned, condition);
    sqlite3_bind_int64(query, PARAMETERS_OF_A_CONDITION + 1, keys - 1);
    int result = sqlite3_step(query);
    *fence = trb_index_key_from(result == SQLITE_ROW ? trb_sqlite_column(query, 0) : TRB_NO_TEXT);
    trb_status status = trb_sqlite_judge(store, result, error);
    sqlite3_reset(query);
    return status;
}

/* SQLite has no statistics that could tell a small guild from a large one. So this looks for a
 * condition with few keys, which gives the whole answer in one step. If there is none, the step
 * takes only the first keys of the condition that gives the order. */
static trb_status bound_the_walk(trb_sqlite *store, plan *planned, int64_t keys, trb_error *error) {
    for (size_t condition = planned->search.count; condition-- > 0;) {
        TRB_TRY(find_fence(store, planned, condition, keys, &planned->fence, error));
        planned->walked = condition;
        if (planned->fence.size == 0) return TRB_OK;
    }
    trb_index_range_up_to(&planned->search.conditions[0].range, planned->fence,
                          planned->search.descending);
    return TRB_OK;
}

/* Condition n is the table "kn". CROSS JOIN keeps SQLite to the order in which they are written. */
static void add_tables(trb_buffer *sql, const plan *planned, bool with_rows) {
    char piece[MAX_PIECE_BYTES];
    size_t count = planned->search.count, walked = planned->walked;
    (void)snprintf(piece, sizeof piece, " FROM index_keys k%zu", walked);
    trb_buffer_add_string(sql, piece);
    for (size_t condition = 0; condition < count; condition++) {
        (void)snprintf(piece, sizeof piece, " CROSS JOIN index_keys k%zu USING (entity)",
                       condition);
        if (condition != walked) trb_buffer_add_string(sql, piece);
    }
    if (with_rows) trb_buffer_add_string(sql, " CROSS JOIN indexed_entities USING (entity)");
    for (size_t condition = 0; condition < count; condition++) {
        (void)snprintf(piece, sizeof piece,
                       " %s k%zu.index_id = ? AND k%zu.key >= ? AND k%zu.key < ?",
                       condition == 0 ? "WHERE" : "AND", condition, condition, condition);
        trb_buffer_add_string(sql, piece);
    }
}

/* The caller finalizes it. With rows, it has one more parameter, for their limit. */
static trb_status prepare(trb_sqlite *store, const plan *planned, bool with_rows,
                          sqlite3_stmt **query, trb_error *error) {
    trb_buffer sql = {0};
    trb_buffer_add_string(&sql, with_rows ? "SELECT k0.key, stream, json" : "SELECT count(*)");
    add_tables(&sql, planned, with_rows);
    if (with_rows)
        trb_buffer_add_string(&sql, planned->search.descending ? " ORDER BY k0.key DESC LIMIT ?"
                                                               : " ORDER BY k0.key LIMIT ?");
    trb_status status = trb_buffer_status(&sql, error);
    if (status == TRB_OK)
        status = trb_sqlite_prepare_once(store, trb_buffer_text(&sql), query, error);
    trb_buffer_free(&sql);
    for (size_t condition = 0; condition < planned->search.count && status == TRB_OK; condition++)
        bind_condition(*query, 1 + (int)condition * PARAMETERS_OF_A_CONDITION, planned, condition);
    return status;
}

trb_status trb_sqlite_count(trb_sqlite *store, const trb_search *search, trb_search_step *step,
                            trb_error *error) {
    plan planned = {.search = *search};
    bool is_lone = search->count == 1;
    sqlite3_stmt *query;
    *step = (trb_search_step){0};
    TRB_TRY(find_indexes(store, &planned, error));
    if (planned.is_empty) return TRB_OK;
    TRB_TRY(bound_the_walk(store, &planned, is_lone ? KEYS_TO_COUNT : KEYS_TO_LOOK_UP, error));
    step->last = planned.fence;
    if (is_lone && planned.fence.size > 0) {
        step->found = KEYS_TO_COUNT;
        return TRB_OK;
    }
    TRB_TRY(prepare(store, &planned, false, &query, error));
    trb_status status = trb_sqlite_judge(store, sqlite3_step(query), error);
    step->found = sqlite3_column_int64(query, 0);
    sqlite3_finalize(query);
    return status;
}

static trb_status add_row(trb_buffer *rows, sqlite3_stmt *query, trb_error *error) {
    trb_stream_key stream;
    trb_text text = trb_sqlite_column(query, 1);
    if (!text.data || trb_stream_key_parse(text, &stream, error) != TRB_OK)
        return TRB_FAIL(error, TRB_CORRUPT, "an index has an entry without a stream key");
    trb_buffer_add_string(rows, "{\"entity_id\":");
    trb_json_add_string(rows, stream.parts[TRB_ENTITY_ID]);
    trb_buffer_add_string(rows, ",\"values\":");
    trb_buffer_add(rows, trb_sqlite_column(query, 2));
    trb_buffer_add_char(rows, '}');
    return TRB_OK;
}

/* It asks for one row more than it takes, to tell whether there is a next step. */
static trb_status add_rows(trb_sqlite *store, const plan *planned, int64_t limit, trb_buffer *rows,
                           trb_search_step *step, trb_error *error) {
    sqlite3_stmt *query;
    TRB_TRY(prepare(store, planned, true, &query, error));
    sqlite3_bind_int64(query, sqlite3_bind_parameter_count(query), limit + 1);
    trb_status status = TRB_OK;
    int result = SQLITE_OK;
    while (status == TRB_OK && (result = sqlite3_step(query)) == SQLITE_ROW &&
           step->found < limit) {
        if (step->found++ > 0) trb_buffer_add_char(rows, ',');
        step->last = trb_index_key_from(trb_sqlite_column(query, 0));
        status = add_row(rows, query, error);
    }
    if (status == TRB_OK) status = trb_sqlite_judge(store, result, error);
    sqlite3_finalize(query);
    bool may_have_more = result == SQLITE_ROW || planned->fence.size > 0;
    if (step->found < limit || !may_have_more) step->last = planned->fence;
    return status;
}

trb_status trb_sqlite_search(trb_sqlite *store, const trb_search *search, int64_t limit,
                             trb_buffer *rows, trb_search_step *step, trb_error *error) {
    plan planned = {.search = *search};
    *step = (trb_search_step){0};
    TRB_TRY(find_indexes(store, &planned, error));
    trb_buffer_add_char(rows, '[');
    if (!planned.is_empty) {
        /* With one condition every key gives a row, so the limit bounds the walk. */
        if (search->count > 1) TRB_TRY(bound_the_walk(store, &planned, KEYS_TO_LOOK_UP, error));
        TRB_TRY(add_rows(store, &planned, limit < KEYS_TO_LOOK_UP ? limit : KEYS_TO_LOOK_UP, rows,
                         step, error));
    }
    trb_buffer_add_char(rows, ']');
    return trb_buffer_status(rows, error);
}
