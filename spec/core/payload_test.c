/* The vector code, with the portable code as its oracle. */
#include "harness.h"
#include "http/body.h"
#include "model/document.h"
#include "support/base64.h"

enum { LONGEST = 700, SEVERAL_CHUNKS = 20000 };

/* `ones` in 8 bytes are 0xFF, which makes runs of '/'. */
static trb_text random_bytes(char *out, size_t size, unsigned ones) {
    for (size_t i = 0; i < size; i++)
        out[i] = (char)(next_random() % 8 < ones ? 0xFF : next_random());
    return (trb_text){out, size};
}

static void encode_portably(trb_buffer *out, trb_text bytes) {
    out->size +=
        trb_base64_write_portable(bytes, trb_buffer_reserve(out, trb_base64_size(bytes.size) + 1));
}

TEST(encodes_and_decodes_every_length_as_the_portable_code_does) {
    char storage[LONGEST];
    for (size_t size = 0; size < LONGEST; size++) {
        trb_text bytes = random_bytes(storage, size, 0);
        trb_buffer fast = {0}, portable = {0};
        trb_base64_encode(&fast, (trb_text){against_a_wall(bytes), size});
        encode_portably(&portable, bytes);
        assert_true(trb_text_equal(trb_buffer_text(&fast), trb_buffer_text(&portable)));

        char *in_place = against_a_wall(trb_buffer_text(&fast));
        size_t decoded;
        assert_true(trb_base64_decode((trb_text){in_place, fast.size}, in_place, &decoded));
        assert_true(trb_text_equal((trb_text){in_place, decoded}, bytes));
        trb_buffer_free(&fast);
        trb_buffer_free(&portable);
    }
}

TEST(a_body_is_the_same_in_pieces_of_any_size) {
    char storage[LONGEST] = {0};
    for (size_t size = 0; size < 100; size++) {
        trb_body body = {TRB_TEXT("{\"data\":\""), random_bytes(storage, size, 0), TRB_TEXT("\"}")};
        trb_buffer whole = {0};
        trb_buffer_add(&whole, body.head);
        encode_portably(&whole, body.payload);
        trb_buffer_add(&whole, body.tail);
        assert_int_equal(trb_body_size(&body), whole.size);
        for (size_t room = 1; room <= whole.size + 1; room++) {
            char *out = against_a_wall((trb_text){storage, room});
            size_t at = 0;
            for (size_t taken; (taken = trb_body_read(&body, at, out, room)) > 0; at += taken) {
                assert_memory_equal(out, whole.data + at, taken);
                assert_true(taken == room || at + taken == whole.size);
            }
            assert_int_equal(at, whole.size);
        }
        trb_buffer_free(&whole);
    }
}

TEST(takes_only_the_64_digits_at_any_position) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char text[200], out[sizeof text];
    size_t size;
    for (size_t at = 0; at < sizeof text; at++) {
        for (int byte = 0; byte < 256; byte++) {
            memset(text, 'Q', sizeof text);
            text[at] = (char)byte;
            bool valid = trb_text_has(trb_text_of(digits), (char)byte) ||
                         (byte == '=' && at == sizeof text - 1);
            assert_int_equal(trb_base64_decode((trb_text){text, sizeof text}, out, &size), valid);
        }
    }
}

static trb_status read_with_data(trb_text data, trb_document *document) {
    trb_error error;
    trb_buffer json = {0};
    trb_buffer_add_string(&json, "{\"id\":\"1\",\"snapshotPartitionKey\":\"a|b|c|d\",\"data\":\"");
    trb_buffer_add(&json, data);
    trb_buffer_add_string(&json, "\"}");
    trb_buffer walled = {against_a_wall(trb_buffer_text(&json)), json.size, json.size, false};
    trb_buffer_free(&json);
    return trb_document_read(&walled, TRB_TEXT("a|b|c|d"), TRB_WHOLE_DOCUMENT, document, &error);
}

TEST(reads_a_payload_however_its_json_is_escaped) {
    static char storage[SEVERAL_CHUNKS];
    for (unsigned round = 0; round < 20000; round++) {
        trb_text bytes = random_bytes(
            storage, next_random() % (round < 500 ? SEVERAL_CHUNKS : LONGEST), round % 9);
        trb_buffer base64 = {0}, escaped = {0};
        encode_portably(&base64, bytes);
        for (size_t i = 0; i < base64.size; i++) {
            char c = base64.data[i];
            if (c == '/' && round % 2 == 0) trb_buffer_add_string(&escaped, "\\/");
            else if (c == '+' && round % 5 == 0) trb_buffer_add_string(&escaped, "\\u002B");
            else trb_buffer_add_char(&escaped, c);
        }
        trb_document document;
        assert_ok(read_with_data(trb_buffer_text(&escaped), &document));
        assert_true(trb_text_equal(document.envelope.data, bytes));
        trb_buffer_free(&base64);
        trb_buffer_free(&escaped);
    }
}

/* Dropping these backslashes would leave valid base64. */
TEST(refuses_other_escapes_at_any_position) {
    static const char *const escapes[] = {"\\n", "\\Q", "\\\\/", "\\\\\\/", "\\+"};
    for (size_t which = 0; which < TRB_COUNT(escapes); which++) {
        for (size_t at = 0; at < 200; at++) {
            trb_buffer data = {0};
            for (size_t i = 0; i < 200; i++)
                trb_buffer_add_string(&data, i == at ? escapes[which] : i % 7 == 0 ? "\\/" : "Q");
            trb_document document;
            assert_int_equal(read_with_data(trb_buffer_text(&data), &document), TRB_CORRUPT);
            trb_buffer_free(&data);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encodes_and_decodes_every_length_as_the_portable_code_does),
        cmocka_unit_test(a_body_is_the_same_in_pieces_of_any_size),
        cmocka_unit_test(takes_only_the_64_digits_at_any_position),
        cmocka_unit_test(reads_a_payload_however_its_json_is_escaped),
        cmocka_unit_test(refuses_other_escapes_at_any_position),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
