#include "cosmos/predicate.h"

#include "cosmos/sql.h"
#include "model/key.h"
#include "support/utf8.h"
#include "json/writer.h"

enum { MAX_NUMERIC_SEGMENTS = 6 };

/* Takes "FROM ... WHERE" off `rest`. The last word before WHERE names the item. */
static bool take_source(trb_text *rest, trb_text *alias) {
    size_t words = 0;
    while (rest->size > 0) {
        trb_sql_token next = trb_sql_take_token(rest);
        if (next.kind != TRB_SQL_WORD) continue;
        if (words++ == 0 && !trb_text_equal_folded(next.text, TRB_TEXT("from"))) return false;
        if (trb_text_equal_folded(next.text, TRB_TEXT("where"))) return words > 2;
        *alias = next.text;
    }
    return false;
}

static trb_status add_parameter(const trb_predicate *predicate, trb_text name, trb_buffer *out,
                                trb_error *error) {
    for (size_t i = 0; i < predicate->parameter_count; i++) {
        const trb_parameter *parameter = &predicate->parameters[i];
        if (!trb_text_equal(parameter->name, name)) continue;
        /* After a minus sign, a bare negative number would start a comment. */
        bool negative = trb_text_starts_folded(parameter->value, TRB_TEXT("-"));
        trb_buffer_add_string(out, negative ? "(" : "");
        trb_buffer_add(out, parameter->value);
        trb_buffer_add_string(out, negative ? ")" : "");
        return TRB_OK;
    }
    return TRB_FAIL(error, TRB_ARGUMENT,
                    "the predicate uses %.*s, which is not among the parameters", TRB_SHOW(name));
}

/* Comments are dropped, so that one cannot swallow what is added after it. */
static trb_status add_bound(const trb_predicate *predicate, trb_text text, trb_buffer *out,
                            trb_error *error) {
    while (text.size > 0) {
        trb_sql_token next = trb_sql_take_token(&text);
        if (next.kind == TRB_SQL_OPEN_STRING)
            return TRB_FAIL(error, TRB_ARGUMENT, "the predicate has a string that is not closed");
        if (next.text.data[0] == '@') TRB_TRY(add_parameter(predicate, next.text, out, error));
        else if (next.kind != TRB_SQL_COMMENT) trb_buffer_add(out, next.text);
    }
    return TRB_OK;
}

static void add_property(trb_buffer *out, trb_text segment) {
    trb_buffer name = {0};
    for (size_t i = 0; i < segment.size; i++) {
        char c = segment.data[i];
        if (c == '~' && i + 1 < segment.size &&
            (segment.data[i + 1] == '0' || segment.data[i + 1] == '1'))
            c = segment.data[++i] == '0' ? '~' : '/';
        trb_buffer_add_char(&name, c);
    }
    trb_json_add_string(out, trb_buffer_text(&name));
    out->failed |= name.failed;
    trb_buffer_free(&name);
}

/* Writes one reading of the path: bit n of `as_names` takes its n-th numeric segment for a property
 * and not for an array position. Returns how many numeric segments there are. */
static unsigned add_reading(trb_buffer *out, trb_text alias, trb_text path, unsigned as_names) {
    unsigned numeric = 0;
    trb_buffer_add_string(out, "IS_DEFINED(");
    trb_buffer_add(out, alias);
    for (trb_text rest = trb_text_after(path, 1); rest.data;) {
        trb_text segment = trb_text_cut(&rest, '/');
        int64_t position;
        bool is_position = trb_version_parse(segment, &position);
        if (is_position) {
            is_position = (as_names & 1) == 0;
            as_names >>= 1;
            numeric++;
        }
        trb_buffer_add_char(out, '[');
        if (is_position) trb_buffer_add(out, segment);
        else add_property(out, segment);
        trb_buffer_add_char(out, ']');
    }
    trb_buffer_add_char(out, ')');
    return numeric;
}

/* A pointer does not say whether "/0" is a position or a property, so either passes. */
static trb_status add_guard(trb_buffer *out, trb_text alias, trb_text path, trb_error *error) {
    if (path.size == 0 || path.data[0] != '/')
        return TRB_FAIL(error, TRB_ARGUMENT, "the path '%.*s' does not start with '/'",
                        TRB_SHOW(path));
    trb_buffer_add_char(out, '(');
    unsigned numeric = add_reading(out, alias, path, 0);
    if (numeric > MAX_NUMERIC_SEGMENTS)
        return TRB_FAIL(error, TRB_ARGUMENT,
                        "must_exist takes a path with at most %d numeric segments",
                        MAX_NUMERIC_SEGMENTS);
    for (unsigned as_names = 1; as_names < 1U << numeric; as_names++) {
        trb_buffer_add_string(out, " OR ");
        add_reading(out, alias, path, as_names);
    }
    trb_buffer_add_char(out, ')');
    return TRB_OK;
}

static trb_status add_clause(const trb_predicate *predicate, trb_text *alias, trb_buffer *out,
                             trb_error *error) {
    trb_text condition = predicate->clause;
    if (!trb_utf8_is_valid(condition))
        return TRB_FAIL(error, TRB_ARGUMENT, "the predicate is not valid UTF-8");
    if (!take_source(&condition, alias))
        return TRB_FAIL(error, TRB_ARGUMENT,
                        "the predicate is not a whole clause of the form FROM c WHERE ...");
    if (predicate->required_path_count == 0)
        return add_bound(predicate, predicate->clause, out, error);

    TRB_TRY(
        add_bound(predicate, trb_text_between(predicate->clause.data, condition.data), out, error));
    trb_buffer_add_string(out, " (");
    TRB_TRY(add_bound(predicate, trb_text_trim(condition), out, error));
    trb_buffer_add_string(out, ") AND ");
    return TRB_OK;
}

trb_status trb_predicate_write(const trb_predicate *predicate, trb_buffer *out, trb_error *error) {
    trb_text alias = TRB_TEXT("c");
    if (predicate->clause.data) TRB_TRY(add_clause(predicate, &alias, out, error));
    else if (predicate->required_path_count > 0) trb_buffer_add_string(out, "FROM c WHERE ");
    for (size_t i = 0; i < predicate->required_path_count; i++) {
        trb_buffer_add_string(out, i > 0 ? " AND " : "");
        TRB_TRY(add_guard(out, alias, predicate->required_paths[i], error));
    }
    return trb_buffer_status(out, error);
}
