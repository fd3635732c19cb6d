/* What the specs' gateway cannot show: hashes against the SDK's, continuations that someone made
 * up, and the limit on memory. */
#include <stdio.h>

#include "cosmos/partition_key.h"
#include "harness.h"
#include "query/query_state.h"

#define RANGES                                                                                     \
    "{\"PartitionKeyRanges\":[{\"id\":\"1\",\"minInclusive\":\"\",\"maxExclusive\":\"20\"},"       \
    "{\"id\":\"2\",\"minInclusive\":\"20\",\"maxExclusive\":\"FF\"}]}"
#define SORTED                                                                                     \
    "\"orderBy\":[\"Ascending\"],\"orderByExpressions\":[\"c.n\"],"                                \
    "\"rewrittenQuery\":\"{documentdb-formattableorderbyquery-filter}\""
#define ROW(n)                                                                                     \
    "{\"_rid\":\"AAAAAAAAAAA" #n "AAAAAAAAAA==\",\"orderByItems\":[{\"item\":" #n                  \
    "}],\"payload\":" #n "}"
#define REDMOND "22E342F38A486A088463DFF7838A5963"

static trb_error error;

TEST(hashes_keys_as_the_sdk_does) {
    static const char *const cases[][2] = {
        {"[\"\"]", "32E9366E637A71B4E710384B2F4970A0"},
        {"[\"\\u00e9\\ud83d\\ude00\"]", "1793410ED65BBCC3C76369A6CB1B3043"},
        {"[\"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
         "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\"]",
         "08042541D30C8BF90D7092B1519AE0BC"},
        {"[-128]", "01DAEDABF913540367FE219B2AD06148"},
        {"[true]", "0E711127C5B5A8E4726AC6DD306A3E59"},
        {"[null]", "378867E4430E67857ACE5C908374FE16"},
        {"[{}]", "11622DAA78F835834610ABE56EFF5CB5"},
        {"[\"redmond\",5]", REDMOND "19C08621B135968252FB34B4CF66F811"},
    };
    for (size_t i = 0; i < TRB_COUNT(cases); i++) {
        trb_span span;
        assert_ok(trb_key_prefix_span(trb_text_of(cases[i][0]), &span, &error));
        assert_string_equal(span.min.hex, cases[i][1]);
        assert_string_equal(span.max.hex + strlen(cases[i][1]), "FF");
    }
}

TEST(takes_bounds_that_differ_in_trailing_zeros_as_equal) {
    trb_range_reader reader = {0};
    trb_range_map map = {0};
    trb_target target;
    assert_ok(trb_range_reader_add(&reader, TRB_TEXT(RANGES), TRB_TEXT("1"), &error));
    assert_true(trb_range_reader_finish(&reader, &map));
    trb_span rest = {{"00"}, {"2000"}};
    assert_true(trb_range_map_cut(&map, &rest, &target));
    assert_string_equal(target.range_id, "1");
    assert_false(target.is_part);
    assert_false(trb_range_map_cut(&map, &rest, &target));
    trb_range_map_free(&map);
}

/* A query of a container with two ranges and two levels of key. */
typedef struct {
    const char *sql, *prefix, *info;
    const char *pages[2];            /* the rows of each range */
    void (*make_page)(trb_buffer *); /* or else rows without end */
    trb_position forged;
    trb_segment segments[2]; /* of `forged` */
    size_t delivered;
    char rows[64]; /* the last that were delivered */
} scene;

static void serve(const scene *given, trb_query *query, size_t number) {
    trb_operation operation = {0};
    trb_buffer body = {0};
    trb_response response = {.status = 200, .etag = TRB_TEXT("1")};
    trb_query_request(query, number, &operation, &body);
    trb_buffer_clear(&body);
    if (operation.kind == TRB_PLAN_QUERY) {
        trb_buffer_add_string(&body, "{\"queryInfo\":{");
        trb_buffer_add_string(&body, given->info);
        trb_buffer_add_string(&body, "}}");
    } else if (operation.kind == TRB_READ_RANGES) {
        trb_buffer_add_string(&body, RANGES);
        if (operation.if_none_match.data) response.status = 304;
    } else {
        if (!given->make_page) assert_null(operation.continuation.data);
        trb_buffer_add_string(&body, "{\"Documents\":[");
        if (given->make_page) given->make_page(&body);
        else
            trb_buffer_add_string(
                &body, given->pages[operation.target && operation.target->range_id[0] == '2']);
        trb_buffer_add_string(&body, "]}");
        if (given->make_page) response.continuation = TRB_TEXT("more");
    }
    trb_query_receive(query, number, &response, trb_buffer_text(&body));
    trb_buffer_free(&body);
}

static void forge(scene *given, trb_query_options *options, trb_buffer *text) {
    trb_query *honest;
    for (size_t i = 0; i < 2 && given->segments[i].span.max.hex[0]; i++)
        trb_position_add(&given->forged, &given->segments[i]);
    assert_ok(trb_query_new(options, &honest, &error));
    assert_ok(trb_continuation_write(&given->forged, &honest->identity, text, &error));
    options->continuation = trb_buffer_text(text);
    trb_query_free(honest);
    trb_buffer_free(&given->forged.segments);
}

static trb_status play(scene *given) {
    char body[128];
    (void)snprintf(body, sizeof body, "{\"query\":\"%s\"}", given->sql ? given->sql : "SELECT");
    trb_query_options options = {.body = trb_text_of(body),
                                 .partition_key = trb_text_of(given->prefix),
                                 .may_be_prefix = given->prefix != NULL};
    assert_ok(trb_container_new(TRB_TEXT("d"), TRB_TEXT("c"), &options.container, &error));
    options.container->key_parts = 2;
    trb_buffer text = {0};
    if (given->segments[0].span.max.hex[0]) forge(given, &options, &text);

    trb_query *query = NULL;
    trb_query_step step = {.action = TRB_QUERY_WAIT};
    trb_status status = trb_query_new(&options, &query, &error);
    while (status == TRB_OK && step.action != TRB_QUERY_FINISH) {
        status = trb_query_advance(query, &step, &error);
        for (size_t i = 0; i < step.count; i++) serve(given, query, i);
        if (step.action != TRB_QUERY_DELIVER) continue;
        (void)snprintf(given->rows, sizeof given->rows, "%.*s", (int)step.rows->size,
                       step.rows->data);
        given->delivered++;
    }
    trb_query_free(query);
    trb_container_free(options.container);
    trb_buffer_free(&text);
    return status;
}

TEST(a_forged_continuation_stays_within_a_prefix) {
    scene given = {.prefix = "\"redmond\"", .info = "", .pages = {"1", "2"}};
    given.segments[0].span = (trb_span){{REDMOND "10"}, {REDMOND "FF"}};
    assert_ok(play(&given));
    assert_string_equal(given.rows, "[2]");
    given.forged.is_direct = true;
    assert_int_equal(play(&given), TRB_ARGUMENT);
    given.forged.is_direct = false;
    given.segments[0].span = (trb_span){{""}, {REDMOND "FF"}};
    assert_int_equal(play(&given), TRB_ARGUMENT);
    given.segments[0].span = (trb_span){{REDMOND}, {"FF"}};
    assert_int_equal(play(&given), TRB_ARGUMENT);
}

TEST(a_forged_continuation_stays_within_a_limit) {
    scene given = {.info = SORTED ",\"offset\":1,\"limit\":3",
                   .pages = {ROW(1) "," ROW(3) "," ROW(5) "," ROW(7), ROW(2) "," ROW(4) "," ROW(6)},
                   .forged.sort_values = TRB_TEXT("[{\"item\":3}]"),
                   .segments = {{TRB_ALL_KEYS, TRB_SOME_READ, TRB_TEXT("further on"), {0}}}};
    assert_ok(play(&given));
    assert_string_equal(given.rows, "[3,4]");
    given.forged = (trb_position){.sort_values = TRB_TEXT("[{}]"), .rows = 1};
    assert_ok(play(&given));
    assert_string_equal(given.rows, "[2,3,4]");
    given.segments[0].span = (trb_span){{"20"}, {"FF"}};
    assert_int_equal(play(&given), TRB_ARGUMENT);

    scene direct = {.sql = "SELECT TOP 3",
                    .prefix = "1,2",
                    .pages = {"1,2,3"},
                    .forged = {.is_direct = true, .rows = 1},
                    .segments = {{TRB_ALL_KEYS, TRB_SOME_READ, TRB_TEXT("further on"), {0}}}};
    assert_ok(play(&direct));
    assert_string_equal(direct.rows, "[2,3]");
}

TEST(a_forged_continuation_has_only_values_and_cannot_resume_an_aggregate) {
    static const char *const values[] = {"[{\"item\":1 OR true}]", "[{\"item\":[1]}]", "[{},{}]",
                                         ""};
    scene given = {.info = SORTED, .pages = {"", ""}, .segments = {{.span = TRB_ALL_KEYS}}};
    for (size_t i = 0; i < TRB_COUNT(values); i++) {
        given.forged.sort_values = trb_text_of(values[i]);
        assert_int_equal(play(&given), TRB_ARGUMENT);
    }
    given.info = "\"hasSelectValue\":true,\"aggregates\":[\"Count\"]";
    assert_int_equal(play(&given), TRB_ARGUMENT);
}

static void add_new_values(trb_buffer *page) {
    static int64_t next;
    for (int row = 0; row < 1000; row++) {
        if (row > 0) trb_buffer_add_char(page, ',');
        trb_buffer_add_integer(page, next++);
    }
}

static void add_new_group(trb_buffer *page) {
    static int64_t next;
    trb_buffer_add_string(page, "{\"groupByItems\":");
    trb_buffer_add_integer(page, next++);
    trb_buffer_add_string(page, ",\"payload\":[");
    for (int part = 0; part < 10000; part++)
        trb_buffer_add_string(page, "\"0123456789012345678901234567890123456789\",");
    trb_buffer_add_string(page, "0]}");
}

TEST(refuses_values_and_groups_past_the_limit_on_memory) {
    scene distinct = {.info = "\"distinctType\":\"Unordered\"", .make_page = add_new_values};
    assert_int_equal(play(&distinct), TRB_TOO_LARGE);
    assert_in_range(distinct.delivered * 100, 1500000, 1600000);

    scene grouped = {.info = "\"hasSelectValue\":true,\"groupByExpressions\":[\"c.a\"]",
                     .make_page = add_new_group};
    assert_int_equal(play(&grouped), TRB_TOO_LARGE);
    assert_string_equal(error.reason, "groups");
    assert_int_equal(grouped.delivered, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_keys_as_the_sdk_does),
        cmocka_unit_test(takes_bounds_that_differ_in_trailing_zeros_as_equal),
        cmocka_unit_test(a_forged_continuation_stays_within_a_prefix),
        cmocka_unit_test(a_forged_continuation_stays_within_a_limit),
        cmocka_unit_test(a_forged_continuation_has_only_values_and_cannot_resume_an_aggregate),
        cmocka_unit_test(refuses_values_and_groups_past_the_limit_on_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
