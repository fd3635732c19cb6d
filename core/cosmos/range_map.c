#include "cosmos/range_map.h"

#include <math.h>
#include <stdlib.h>

#include "http/message.h"
#include "json/lookup.h"

/* These only bound the memory that a broken server can cost. */
enum { MAX_PAGES = 64, MAX_LIST_BYTES = 64 * 1024 * 1024 };

#define FIRST_PAUSE_SECONDS 0.025
#define LONGEST_PAUSE_SECONDS 2.0

/* A range as one page listed it. Of those with one id, the last counts. */
typedef struct {
    trb_target range;
    size_t order;
} entry;

bool trb_epk_read(trb_text hex, trb_epk *epk) {
    if (!hex.data || hex.size >= sizeof epk->hex) return false;
    for (size_t i = 0; i < hex.size; i++)
        if (!trb_is_digit(hex.data[i]) && (hex.data[i] < 'A' || hex.data[i] > 'F')) return false;
    *epk = (trb_epk){{0}};
    memcpy(epk->hex, hex.data, hex.size);
    return true;
}

int trb_epk_compare_text(trb_text a, trb_text b) {
    for (size_t i = 0; i < a.size || i < b.size; i++) {
        int difference = (i < a.size ? a.data[i] : '0') - (i < b.size ? b.data[i] : '0');
        if (difference != 0) return difference;
    }
    return 0;
}

bool trb_range_map_cut(const trb_range_map *map, trb_span *rest, trb_target *target) {
    const trb_target *ranges = (const trb_target *)map->ranges.data;
    size_t count = map->ranges.size / sizeof *ranges, low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (trb_epk_compare(&ranges[middle].span.max, &rest->min) <= 0) low = middle + 1;
        else high = middle;
    }
    if (low == count || trb_epk_compare(&rest->min, &rest->max) >= 0) return false;

    *target = ranges[low];
    bool starts_later = trb_epk_compare(&rest->min, &target->span.min) > 0;
    bool ends_sooner = trb_epk_compare(&rest->max, &target->span.max) < 0;
    if (starts_later) target->span.min = rest->min;
    if (ends_sooner) target->span.max = rest->max;
    target->is_part = starts_later || ends_sooner;
    rest->min = target->span.max;
    return true;
}

void trb_range_map_free(trb_range_map *map) {
    trb_buffer_free(&map->ranges);
    trb_buffer_free(&map->container_rid);
}

void trb_target_add_headers(const trb_target *target, trb_buffer *headers) {
    trb_headers_add(headers, "x-ms-documentdb-partitionkeyrangeid", trb_text_of(target->range_id));
    if (!target->is_part) return;
    /* libcurl would drop an empty header, and "00" is the same bound. */
    const char *min = target->span.min.hex[0] ? target->span.min.hex : "00";
    trb_headers_add(headers, "x-ms-start-epk", trb_text_of(min));
    trb_headers_add(headers, "x-ms-end-epk", trb_text_of(target->span.max.hex));
    trb_headers_add(headers, "x-ms-read-key-type", TRB_TEXT("EffectivePartitionKeyRange"));
}

static trb_text without_quotes(trb_text value) {
    bool is_string = value.size >= 2 && value.data[0] == '"';
    return is_string ? (trb_text){value.data + 1, value.size - 2} : TRB_NO_TEXT;
}

/* Local servers give a number. */
static bool read_id(trb_text value, char out[TRB_RANGE_ID_BYTES]) {
    trb_text id = without_quotes(value).data ? without_quotes(value) : value;
    if (id.size == 0 || id.size >= TRB_RANGE_ID_BYTES) return false;
    for (size_t i = 0; i < id.size; i++)
        if (!trb_is_alnum(id.data[i])) return false;
    memcpy(out, id.data, id.size);
    return true;
}

static bool add_range(trb_range_reader *reader, trb_text listed) {
    entry found = {.order = reader->entries.size};
    trb_span *span = &found.range.span;
    if (!read_id(trb_json_member(listed, "id"), found.range.range_id) ||
        !trb_epk_read(without_quotes(trb_json_member(listed, "minInclusive")), &span->min) ||
        !trb_epk_read(without_quotes(trb_json_member(listed, "maxExclusive")), &span->max))
        return false;
    trb_buffer_add(&reader->entries, (trb_text){(const char *)&found, sizeof found});
    trb_text id;
    for (trb_json_reader list = trb_json_elements(trb_json_member(listed, "parents"));
         trb_json_take(&list, &id);) {
        char parent[TRB_RANGE_ID_BYTES] = "";
        if (!read_id(id, parent)) return false;
        trb_buffer_add(&reader->parents, (trb_text){parent, sizeof parent});
    }
    return reader->entries.size + reader->parents.size <= MAX_LIST_BYTES;
}

trb_status trb_range_reader_add(trb_range_reader *reader, trb_text reply, trb_text etag,
                                trb_error *error) {
    trb_json_reader list = trb_json_elements(trb_json_member(reply, "PartitionKeyRanges"));
    bool is_sound = etag.size > 0 && ++reader->pages <= MAX_PAGES;
    for (trb_text listed; is_sound && trb_json_take(&list, &listed);)
        is_sound = add_range(reader, listed);
    if (!is_sound || list.problem)
        return TRB_FAIL(error, TRB_UNAVAILABLE, "the reply is not a list of partition key ranges");
    trb_buffer_clear(&reader->etag);
    trb_buffer_add(&reader->etag, etag);
    trb_buffer_clear(&reader->container_rid);
    trb_json_text(trb_json_member(reply, "_rid"), &reader->container_rid);
    TRB_TRY(trb_buffer_status(&reader->etag, error));
    TRB_TRY(trb_buffer_status(&reader->container_rid, error));
    TRB_TRY(trb_buffer_status(&reader->parents, error));
    return trb_buffer_status(&reader->entries, error);
}

static int by_id(const void *a, const void *b) { return strcmp(a, b); }

static int by_id_and_order(const void *first, const void *second) {
    const entry *a = first, *b = second;
    int order = by_id(a->range.range_id, b->range.range_id);
    return order != 0 ? order : (a->order > b->order) - (a->order < b->order);
}

static int by_start(const void *first, const void *second) {
    const trb_target *a = first, *b = second;
    return trb_epk_compare(&a->span.min, &b->span.min);
}

/* Leaves the ranges that are nobody's parent in `entries`, as targets. */
static size_t keep_current(trb_range_reader *reader) {
    entry *entries = (entry *)reader->entries.data;
    size_t count = reader->entries.size / sizeof *entries, kept = 0;
    size_t parents = reader->parents.size / TRB_RANGE_ID_BYTES;
    if (count > 0) qsort(entries, count, sizeof *entries, by_id_and_order);
    if (parents > 0) qsort(reader->parents.data, parents, TRB_RANGE_ID_BYTES, by_id);
    for (size_t i = 0; i < count; i++) {
        trb_target range = entries[i].range;
        bool is_outdated =
            i + 1 < count && by_id(range.range_id, entries[i + 1].range.range_id) == 0;
        bool is_gone = parents > 0 && bsearch(range.range_id, reader->parents.data, parents,
                                              TRB_RANGE_ID_BYTES, by_id);
        if (!is_outdated && !is_gone)
            memcpy(reader->entries.data + kept++ * sizeof range, &range, sizeof range);
    }
    reader->entries.size = kept * sizeof(trb_target);
    return kept;
}

static bool cover_all_keys(trb_target *ranges, size_t count) {
    trb_span rest = TRB_ALL_KEYS;
    if (count > 0) qsort(ranges, count, sizeof *ranges, by_start);
    for (size_t i = 0; i < count; i++) {
        const trb_span *span = &ranges[i].span;
        if (trb_epk_compare(&span->min, &rest.min) != 0 ||
            trb_epk_compare(&span->min, &span->max) >= 0)
            return false;
        rest.min = span->max;
    }
    return trb_epk_compare(&rest.min, &rest.max) == 0;
}

bool trb_range_reader_finish(trb_range_reader *reader, trb_range_map *map) {
    size_t count = keep_current(reader);
    bool is_whole = cover_all_keys((trb_target *)reader->entries.data, count);
    if (is_whole) {
        trb_range_map_free(map);
        *map = (trb_range_map){reader->entries, reader->container_rid};
        reader->entries = reader->container_rid = (trb_buffer){0};
    }
    trb_range_reader_free(reader);
    return is_whole;
}

void trb_range_reader_free(trb_range_reader *reader) {
    trb_buffer_free(&reader->etag);
    trb_buffer_free(&reader->entries);
    trb_buffer_free(&reader->parents);
    trb_buffer_free(&reader->container_rid);
    reader->pages = 0;
}

double trb_range_pause(int stalls) {
    return fmin(ldexp(FIRST_PAUSE_SECONDS, stalls), LONGEST_PAUSE_SECONDS);
}
