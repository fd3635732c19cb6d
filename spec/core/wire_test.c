#include "harness.h"
#include "http/wire.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"

typedef struct {
    const char *bytes;
    const char *body;
    trb_reply_state state;
    bool reusable;
} example;

/* In pieces of every size; the peer then closes, if the reply has not ended. */
static void check(const example *examples, size_t count) {
    for (const example *row = examples; row < examples + count; row++) {
        trb_text whole = trb_text_of(row->bytes);
        for (size_t piece = 1; piece <= whole.size; piece++) {
            trb_wire_reader reader = {0};
            trb_reply reply = {0};
            for (size_t at = 0; at < whole.size; at += piece) {
                trb_text next = {whole.data + at,
                                 whole.size - at < piece ? whole.size - at : piece};
                trb_wire_feed(&reader, &reply, (trb_text){against_a_wall(next), next.size});
            }
            if (reply.state == TRB_REPLY_PENDING) trb_wire_closed(&reader, &reply);
            assert_int_equal(reply.state, row->state);
            assert_int_equal(trb_wire_is_reusable(&reader, &reply), row->reusable);
            if (row->body) assert_text(trb_buffer_text(&reply.body), row->body);
            trb_wire_reset(&reader);
            trb_reply_free(&reply);
        }
    }
}

TEST(reads_a_whole_reply_however_it_is_split) {
    static const example examples[] = {
        {OK "content-LENGTH: 5\r\n\r\nhello", "hello", TRB_REPLY_COMPLETE, true},
        {OK "Content-Length: 0\r\n\r\n", "", TRB_REPLY_COMPLETE, true},
        {"HTTP/1.1 204 No Content\r\n\r\n", "", TRB_REPLY_COMPLETE, true},
        {CHUNKED "2;x=y\r\nhe\r\nA\r\nllo, world\r\n0\r\nTrailer: 1\r\n\r\n", "hello, world",
         TRB_REPLY_COMPLETE, true},
        {"HTTP/1.1 100 Continue\r\n\r\n" OK "Content-Length: 1\r\n\r\nx", "x", TRB_REPLY_COMPLETE,
         true},
    };
    check(examples, TRB_COUNT(examples));
}

TEST(does_not_reuse_a_connection_that_is_closing_or_has_more_to_say) {
    static const example examples[] = {
        {OK "\r\nuntil the end", "until the end", TRB_REPLY_COMPLETE, false},
        {OK "Connection: close\r\nContent-Length: 1\r\n\r\nx", "x", TRB_REPLY_COMPLETE, false},
        {"HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\nx", "x", TRB_REPLY_COMPLETE, false},
        {OK "Content-Length: 1\r\n\r\nxy", "x", TRB_REPLY_COMPLETE, false},
    };
    check(examples, TRB_COUNT(examples));
}

TEST(fails_on_bad_framing) {
    static const example examples[] = {
        {OK "Content-Length: 5\r\n\r\nhell", NULL, TRB_REPLY_BROKEN, false},
        {OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxy", NULL, TRB_REPLY_BROKEN, false},
        {OK "Content-Length: -1\r\n\r\n", NULL, TRB_REPLY_BROKEN, false},
        {OK "Content-Length: 9000000\r\n\r\n", NULL, TRB_REPLY_OVERSIZED, false},
        {CHUNKED "2\r\nabc\r\n0\r\n\r\n", NULL, TRB_REPLY_BROKEN, false},
        {CHUNKED "xyz\r\n", NULL, TRB_REPLY_BROKEN, false},
        {CHUNKED "1\r\na\r\n", NULL, TRB_REPLY_BROKEN, false},
        {"<html>\r\n", NULL, TRB_REPLY_BROKEN, false},
    };
    check(examples, TRB_COUNT(examples));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_whole_reply_however_it_is_split),
        cmocka_unit_test(does_not_reuse_a_connection_that_is_closing_or_has_more_to_say),
        cmocka_unit_test(fails_on_bad_framing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
