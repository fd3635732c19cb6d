#include "cosmos/request.h"
#include "harness.h"

/* Microsoft's published sample key, and the emulator's. */
#define SAMPLE_KEY                                                                                 \
    "dsZQi3KtZmCv1ljt3VNWNm7sQUF1y5rJfC6kv5JiwvW0EndXdDku/dkKBp8/ufDToSxLzR4y+O/0H/t4bQtVNw=="
#define EMULATOR_KEY                                                                               \
    "C2y6yDjf5/R+ob0N8A7Cgv30VRDJIWEHLM+4QDU5DE2nQ9nDuVTqobD4b8mGGyPMbIZnqyMsEcaGQy67XIw/Jw=="

typedef struct {
    int64_t now;
    trb_operation_kind kind;
    const char *link;
    const char *path;
    const char *signature;
} vector;

/* Twice each, since the HMAC context is reused. */
static void check(const char *key, const vector *vectors, size_t count) {
    trb_error error;
    trb_credential credential;
    assert_ok(trb_credential_init(&credential, TRB_ACCOUNT_KEY, trb_text_of(key), &error));
    for (size_t i = 0; i < 2 * count; i++) {
        const vector *row = &vectors[i % count];
        trb_request request = {0};
        trb_prepared prepared = {.kind = row->kind};
        trb_buffer_add_string(&prepared.link, row->link);
        assert_ok(trb_request_render(&request, &prepared, &credential, NULL, row->now, &error));
        assert_string_equal(request.url.data, row->path);

        trb_text headers = trb_buffer_text(&request.headers);
        trb_text start = TRB_TEXT("Authorization: type%3Dmaster%26ver%3D1.0%26sig%3D");
        assert_string_equal(trb_text_find_folded(headers, start) + start.size, row->signature);
        trb_prepared_free(&prepared);
        trb_request_free(&request);
    }
    trb_credential_wipe(&credential);
}

/* The first row is the REST reference's own example. */
TEST(signs_as_the_reference_does) {
    const int64_t now = 1493254272;
    const vector vectors[] = {
        {now, TRB_READ_DATABASE, "dbs/ToDoList", "/dbs/ToDoList",
         "c09PEVJrgp2uQRkr934kFbTqhByc7TVr3OHyqlu%2Bc%2Bc%3D"},
        {now, TRB_READ_ACCOUNT, "", "/", "rp533%2Fe%2BAfAi87cI2Vg1QmCqQY1Ki3ryYkABWMvF9xw%3D"},
        {now, TRB_CREATE_ITEM, "dbs/Db/colls/Snap", "/dbs/Db/colls/Snap/docs",
         "ZsSJl7MxndyRCZpwsM6WxgDJ2ihFLk5DZjKl1CJ04LA%3D"},
        {now, TRB_READ_ITEM, "dbs/Db/colls/Snap/docs/é 1", "/dbs/Db/colls/Snap/docs/%C3%A9%201",
         "ugBr3MKGdW%2FZk%2FQxzvqYkGc3IQbhpt0AHQh9j26my04%3D"},
    };
    check(SAMPLE_KEY, vectors, TRB_COUNT(vectors));
}

#define ITEM(id, escaped)                                                                          \
    TRB_READ_ITEM, "dbs/db/colls/coll/docs/" id, "/dbs/db/colls/coll/docs/" escaped

/* Signatures that @azure/cosmos 4.9.3 sent. It leaves '+' unescaped in a path; both decode alike.
 */
TEST(signs_odd_ids_as_the_official_sdk_does) {
    const int64_t now = 1798218191;
    const vector vectors[] = {
        {now, ITEM("Doc1", "Doc1"), "2HkH8rgOEF7glgsE0fVOWKMMbGGs%2BtFKwJLNEv%2F%2Bzr4%3D"},
        {now, ITEM("a b", "a%20b"), "%2FzPLWcNT%2BataqS4yWKZ8LTbuhW66jQbV%2BWLq%2FhNQbjE%3D"},
        {now + 1, ITEM("ü日😀", "%C3%BC%E6%97%A5%F0%9F%98%80"),
         "8WGRbcJ2N2W1rK7cp0yKltCOni%2Fh4OoJ0idjC5JdO3w%3D"},
        {now + 1, ITEM("50%", "50%25"), "1FcN5GW0ZRKYEWtvOCihkC0cZic4iFKFjcaOyasvU5c%3D"},
        {now + 1, ITEM("a%20b", "a%2520b"), "3iVrQtFoS%2BTGS4swYeTl9%2Fm8pXE5YYblZ%2FpS2Iufb1g%3D"},
        {now + 1, ITEM("a+b", "a%2Bb"), "eyoIoM4BUipSimG3CR6ZE0YCf8WfZfE2uekSg6pmqJE%3D"},
    };
    check(EMULATOR_KEY, vectors, TRB_COUNT(vectors));
}

TEST(writes_the_partition_key_in_ascii) {
    trb_error error;
    trb_prepared prepared = {0};
    trb_operation operation = {
        .kind = TRB_READ_ITEM, .item_id = TRB_TEXT("1"), .partition_key = TRB_TEXT("ü日😀\x7F")};
    assert_ok(trb_container_new(TRB_TEXT("db"), TRB_TEXT("coll"), &operation.container, &error));
    assert_ok(trb_operation_prepare(&operation, &prepared, &error));
    assert_string_equal(trb_text_find_folded(trb_buffer_text(&prepared.headers),
                                             TRB_TEXT("x-ms-documentdb-partitionkey")),
                        "x-ms-documentdb-partitionkey: [\"\\u00fc\\u65e5\\ud83d\\ude00\\u007f\"]");
    trb_prepared_free(&prepared);
    trb_container_free(operation.container);
}

TEST(renews_a_long_token_at_half_its_life) {
    const int64_t now = 1798218191;
    const struct {
        int64_t life, refresh_in, due;
    } rows[] = {{86400, 0, 43200}, {7202, 0, 3601}, {7200, 0, 6900},
                {3600, 0, 3300},   {100, 0, 50},    {86400, 60, 60}};
    for (size_t i = 0; i < TRB_COUNT(rows); i++) {
        trb_error error;
        trb_credential credential;
        assert_ok(trb_credential_init(&credential, TRB_ENTRA_TOKEN, TRB_NO_TEXT, &error));
        assert_ok(trb_credential_set_token(&credential, TRB_TEXT("t"), now + rows[i].life,
                                           rows[i].refresh_in, now, &error));
        assert_false(trb_credential_is_due(&credential, now + rows[i].due - 1));
        assert_true(trb_credential_is_due(&credential, now + rows[i].due));
        trb_credential_wipe(&credential);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signs_as_the_reference_does),
        cmocka_unit_test(signs_odd_ids_as_the_official_sdk_does),
        cmocka_unit_test(renews_a_long_token_at_half_its_life),
        cmocka_unit_test(writes_the_partition_key_in_ascii),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
