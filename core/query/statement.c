#include "query/statement.h"

#include "cosmos/sql.h"
#include "json/lookup.h"
#include "json/writer.h"

#define PLACEHOLDER TRB_TEXT("{documentdb-formattableorderbyquery-filter}")
#define PARAMETER "@tributary_start_"

/* In the order that ORDER BY puts them. A comparison holds only within one type. */
typedef enum { UNDEFINED, NULL_TYPE, BOOLEAN, NUMBER, STRING, ARRAY, OBJECT, TYPE_COUNT } type;

static const char *const type_tests[TYPE_COUNT] = {
    "NOT IS_DEFINED", "IS_NULL", "IS_BOOL", "IS_NUMBER", "IS_STRING", "IS_ARRAY", "IS_OBJECT"};

typedef struct {
    trb_buffer *sql;
    const trb_plan *plan;
    trb_text values[TRB_MAX_SORT_COLUMNS];
} filter;

static type type_of(trb_text scalar) {
    if (!scalar.data) return UNDEFINED;
    switch (scalar.data[0]) {
    case 'n': return NULL_TYPE;
    case 't':
    case 'f': return BOOLEAN;
    case '"': return STRING;
    default: return NUMBER;
    }
}

static void add_type_test(const filter *f, size_t column, type tested) {
    trb_buffer_add_string(f->sql, type_tests[tested]);
    trb_buffer_add_char(f->sql, '(');
    trb_json_text(f->plan->sort_expressions[column], f->sql);
    trb_buffer_add_char(f->sql, ')');
}

static void add_comparison(const filter *f, size_t column, const char *sign) {
    trb_json_text(f->plan->sort_expressions[column], f->sql);
    trb_buffer_add_string(f->sql, sign);
    trb_buffer_add_string(f->sql, PARAMETER);
    trb_buffer_add_integer(f->sql, (int64_t)column);
}

static void add_is_equal(const filter *f, size_t column) {
    type own = type_of(f->values[column]);
    if (own < BOOLEAN) add_type_test(f, column, own);
    else add_comparison(f, column, " = ");
}

static void add_is_later(const filter *f, size_t column) {
    type own = type_of(f->values[column]);
    bool descending = f->plan->descending[column];
    if (own < BOOLEAN) trb_buffer_add_string(f->sql, "false");
    else add_comparison(f, column, descending ? " < " : " > ");
    for (type other = UNDEFINED; other < TYPE_COUNT; other++) {
        if (descending ? other >= own : other <= own) continue;
        trb_buffer_add_string(f->sql, " OR ");
        add_type_test(f, column, other);
    }
}

/* later(a) OR (equal(a) AND (later(b) OR (equal(b) AND (true, or false if exclusive)))) */
static void add_filter(const filter *f, trb_start start) {
    size_t count = start.sort_values.size > 0 ? f->plan->sort_count : 0;
    for (size_t column = 0; column < count; column++) {
        add_is_later(f, column);
        trb_buffer_add_string(f->sql, " OR (");
        add_is_equal(f, column);
        trb_buffer_add_string(f->sql, " AND (");
    }
    trb_buffer_add_string(f->sql, count == 0 || start.is_inclusive ? "true" : "false");
    while (count-- > 0) trb_buffer_add_string(f->sql, "))");
}

/* It goes by tokens, since the user's own strings could have the same words. */
static const char *find_placeholder(trb_text sql) {
    for (; sql.size > 0; trb_sql_take_token(&sql))
        if (trb_text_starts_folded(sql, PLACEHOLDER)) return sql.data;
    return NULL;
}

bool trb_statement_can_start_later(const trb_plan *plan) {
    return find_placeholder(trb_buffer_text(&plan->sql)) != NULL;
}

static void add_sql(const filter *f, trb_start start) {
    trb_text rest = trb_buffer_text(&f->plan->sql);
    for (const char *found; (found = find_placeholder(rest));) {
        trb_buffer_add(f->sql, trb_text_between(rest.data, found));
        add_filter(f, start);
        rest = trb_text_between(found + PLACEHOLDER.size, rest.data + rest.size);
    }
    trb_buffer_add(f->sql, rest);
}

static void add_parameters(trb_buffer *out, const filter *f, trb_text users) {
    const char *separator = "";
    trb_text parameter;
    for (trb_json_reader list = trb_json_elements(users); trb_json_take(&list, &parameter);
         separator = ",") {
        trb_buffer_add_string(out, separator);
        trb_buffer_add(out, parameter);
    }
    for (size_t column = 0; column < f->plan->sort_count; column++) {
        if (type_of(f->values[column]) < BOOLEAN) continue;
        trb_buffer_add_string(out, separator);
        trb_buffer_add_string(out, "{\"name\":\"" PARAMETER);
        trb_buffer_add_integer(out, (int64_t)column);
        trb_buffer_add_string(out, "\",\"value\":");
        trb_buffer_add(out, f->values[column]);
        trb_buffer_add_char(out, '}');
        separator = ",";
    }
}

void trb_statement_write(trb_buffer *out, const trb_plan *plan, trb_text original,
                         trb_start start) {
    if (plan->sql.size == 0) {
        trb_buffer_add(out, original);
        return;
    }
    trb_buffer sql = {0};
    filter f = {.sql = &sql, .plan = plan};
    trb_json_reader list = trb_json_elements(start.sort_values);
    trb_text item;
    for (size_t column = 0; column < plan->sort_count && trb_json_take(&list, &item); column++)
        f.values[column] = trb_json_member(item, "item");
    add_sql(&f, start);

    out->failed |= sql.failed;
    trb_buffer_add_string(out, "{\"query\":");
    if (!sql.failed) trb_json_add_string(out, trb_buffer_text(&sql));
    trb_buffer_add_string(out, ",\"parameters\":[");
    add_parameters(out, &f, trb_json_member(original, "parameters"));
    trb_buffer_add_string(out, "]}");
    trb_buffer_free(&sql);
}
