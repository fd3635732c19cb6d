/* Index values that are taken from a header are valid JSON, since they go into a document as they
 * are; and their keys compare as the values themselves do. */
#include "fuzz.h"
#include "model/frame.h"
#include "sqlite/index_key.h"
#include "json/lookup.h"

static int compare(const trb_index_key *a, const trb_index_key *b) {
    int order = memcmp(a->bytes, b->bytes, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static bool meets(const trb_index_value *value, trb_comparison comparison,
                  const trb_index_value *other) {
    trb_index_key key = trb_index_key_of(value, INT64_MAX);
    trb_index_range range = trb_index_range_of_all();
    trb_index_range_compare(&range, comparison, other);
    return compare(&range.from, &key) <= 0 && compare(&key, &range.before) < 0;
}

static int order_of(const trb_index_value *a, const trb_index_value *b) {
    if (a->kind != TRB_INDEX_STRING) return (a->number > b->number) - (a->number < b->number);
    int order = memcmp(a->text, b->text, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

FUZZ_TARGET {
    trb_frame frame = {{TRB_PART_PLAIN, TRB_PART_PLAIN}, {input, TRB_TEXT("{}")}};
    trb_buffer payload = {0};
    trb_error error;
    trb_indexed indexed;
    REQUIRE(trb_frame_write(&frame, &payload, &error) == TRB_OK);
    trb_envelope envelope = {trb_buffer_text(&payload), TRB_TEXT(TRB_FRAME_TYPE), 0};
    size_t count = trb_indexed_read(0, &envelope, &indexed) ? indexed.count : 0;
    REQUIRE(count == 0 || trb_json_is_valid(indexed.json));
    for (size_t pair = 0; pair < count * count; pair++) {
        const trb_index_value *a = &indexed.values[pair / count],
                              *b = &indexed.values[pair % count];
        bool is_alike = a->kind == b->kind;
        int order = is_alike ? order_of(a, b) : 0;
        REQUIRE(meets(a, TRB_EQUAL, b) == (is_alike && order == 0));
        REQUIRE(meets(a, TRB_ABOVE, b) == (is_alike && order > 0));
        REQUIRE(meets(a, TRB_AT_LEAST, b) == (is_alike && order >= 0));
        REQUIRE(meets(a, TRB_BELOW, b) == (is_alike && order < 0));
        REQUIRE(meets(a, TRB_AT_MOST, b) == (is_alike && order <= 0));
    }
    trb_buffer_free(&payload);
}
