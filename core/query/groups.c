#include "query/groups.h"

#include <math.h>

#include "query/sort_key.h"
#include "json/lookup.h"
#include "json/number.h"

typedef struct {
    double sum; /* NAN once a part was undefined, which makes the whole undefined */
    double count;
    size_t at, size; /* in `values`: a plain column, or the least or greatest so far */
} cell;

static const trb_column *columns_of(const trb_plan *plan, size_t *count) {
    *count = plan->columns.size / sizeof(trb_column);
    return (const trb_column *)plan->columns.data;
}

static trb_text value_of(const trb_groups *groups, const cell *kept) {
    return kept->size > 0 ? (trb_text){groups->values.data + kept->at, kept->size} : TRB_NO_TEXT;
}

static double number_or_nan(trb_text value) {
    bool is_number = value.size > 0 && (value.data[0] == '-' || trb_is_digit(value.data[0]));
    return is_number ? trb_json_nearest_double(value) : NAN;
}

static void keep_value(trb_groups *groups, cell *kept, trb_text value) {
    if (!value.data) return;
    if (value.size > kept->size) {
        kept->at = groups->values.size;
        trb_buffer_add(&groups->values, value);
    } else {
        memcpy(groups->values.data + kept->at, value.data, value.size);
    }
    kept->size = groups->values.failed ? 0 : value.size;
}

/* The part is {"min": value, "count": n}, or from an older service the bare value. */
static trb_status add_extreme(trb_groups *groups, cell *kept, trb_text part, bool is_max,
                              trb_error *error) {
    trb_text count = trb_json_member(part, "count");
    trb_text value = count.data ? trb_json_member(part, is_max ? "max" : "min") : part;
    if (count.data ? number_or_nan(count) == 0 : !value.data) return TRB_OK;
    if (!value.data) kept->sum = NAN;

    trb_buffer *keys = &groups->scratch;
    trb_buffer_clear(keys);
    TRB_TRY(trb_sort_key_add_scalar(keys, value, is_max, error));
    size_t size = keys->size;
    TRB_TRY(trb_sort_key_add_scalar(keys, value_of(groups, kept), is_max, error));
    if (kept->size == 0 || trb_sort_key_compare((trb_text){keys->data, size},
                                                trb_text_after(trb_buffer_text(keys), size)) < 0)
        keep_value(groups, kept, value);
    return TRB_OK;
}

/* SELECT VALUE wraps it in an array too. "item2" is a fuller form of "item". */
static trb_text unwrap(trb_text column) {
    trb_json_reader list = trb_json_elements(column);
    if (!list.problem) trb_json_take(&list, &column);
    trb_text fuller = trb_json_member(column, "item2");
    return fuller.data ? fuller : trb_json_member(column, "item");
}

static trb_status add_part(trb_groups *groups, cell *kept, trb_aggregate aggregate, trb_text column,
                           trb_error *error) {
    trb_text part = aggregate == TRB_PLAIN ? column : unwrap(column);
    double count = 0;
    switch (aggregate) {
    case TRB_PLAIN:
        if (kept->size == 0) keep_value(groups, kept, part);
        break;
    case TRB_COUNT_OF:
        if (isnan(number_or_nan(part)))
            return TRB_FAIL(error, TRB_UNAVAILABLE, "a range's part of a COUNT is not a number");
        kept->sum += number_or_nan(part);
        break;
    case TRB_SUM_OF: kept->sum += number_or_nan(part); break;
    case TRB_AVG_OF:
        count = number_or_nan(trb_json_member(part, "count"));
        if (count != 0) kept->sum += number_or_nan(trb_json_member(part, "sum"));
        kept->count += count;
        break;
    case TRB_MIN_OF:
    case TRB_MAX_OF: return add_extreme(groups, kept, part, aggregate == TRB_MAX_OF, error);
    }
    return TRB_OK;
}

static trb_status add_group(trb_groups *groups, const trb_plan *plan, trb_error *error) {
    static const cell empty;
    size_t count;
    columns_of(plan, &count);
    while (count-- > 0)
        trb_buffer_add(&groups->cells, (trb_text){(const char *)&empty, sizeof empty});
    groups->count += !groups->cells.failed;
    return trb_buffer_status(&groups->cells, error);
}

trb_status trb_groups_add(trb_groups *groups, const trb_plan *plan, trb_text row,
                          trb_error *error) {
    size_t count, group = 0;
    const trb_column *columns = columns_of(plan, &count);
    if (plan->has_groups) {
        trb_text key = trb_json_member(row, "groupByItems");
        if (!key.data) return TRB_FAIL(error, TRB_UNAVAILABLE, "a row came without its group");
        TRB_TRY(trb_value_set_add(&groups->keys, key, &group, error));
    }
    if (group == groups->count) TRB_TRY(add_group(groups, plan, error));

    trb_text payload = plan->has_groups || columns->alias ? trb_json_member(row, "payload") : row;
    cell *cells = (cell *)groups->cells.data + group * count;
    for (size_t i = 0; i < count; i++) {
        trb_text column = columns[i].alias ? trb_json_member(payload, columns[i].alias) : payload;
        TRB_TRY(add_part(groups, &cells[i], columns[i].aggregate, column, error));
    }
    return trb_buffer_status(&groups->values, error);
}

trb_status trb_groups_close(trb_groups *groups, const trb_plan *plan, trb_error *error) {
    return groups->count > 0 || plan->has_groups ? TRB_OK : add_group(groups, plan, error);
}

/* False, with nothing added, if the value is undefined. */
static bool write_cell(const trb_groups *groups, const cell *kept, trb_aggregate aggregate,
                       trb_buffer *out) {
    if (aggregate == TRB_AVG_OF && kept->count == 0) return false;
    double number = aggregate == TRB_AVG_OF ? kept->sum / kept->count : kept->sum;
    if (!isfinite(number)) return false;
    if (aggregate == TRB_PLAIN || aggregate == TRB_MIN_OF || aggregate == TRB_MAX_OF) {
        trb_buffer_add(out, value_of(groups, kept));
        return kept->size > 0;
    }
    if (number == floor(number) && fabs(number) < (double)TRB_EXACT_DOUBLE_LIMIT)
        trb_buffer_add_integer(out, (int64_t)number);
    else trb_json_add_double(out, number);
    return true;
}

void trb_groups_write(const trb_groups *groups, const trb_plan *plan, size_t group,
                      trb_buffer *out) {
    size_t count, written = 0;
    const trb_column *columns = columns_of(plan, &count);
    const cell *cells = (const cell *)groups->cells.data + group * count;
    if (!columns->alias) {
        write_cell(groups, cells, columns->aggregate, out);
        return;
    }
    trb_buffer_add_char(out, '{');
    for (size_t i = 0; i < count; i++) {
        size_t start = out->size;
        trb_buffer_add_string(out, written > 0 ? ",\"" : "\"");
        trb_buffer_add_string(out, columns[i].alias);
        trb_buffer_add_string(out, "\":");
        if (write_cell(groups, &cells[i], columns[i].aggregate, out)) written++;
        else out->size = start;
    }
    trb_buffer_add_char(out, '}');
}

size_t trb_groups_memory(const trb_groups *groups) {
    return trb_value_set_memory(&groups->keys) + groups->cells.size + groups->values.size;
}

void trb_groups_free(trb_groups *groups) {
    trb_value_set_free(&groups->keys);
    trb_buffer_free(&groups->cells);
    trb_buffer_free(&groups->values);
    trb_buffer_free(&groups->scratch);
    groups->count = 0;
}
