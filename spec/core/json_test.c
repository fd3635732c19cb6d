/* The codec's fast parts, with the C library as their oracle. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness.h"
#include "json/fixed.h"
#include "json/members.h"
#include "json/number.h"
#include "json/reader.h"
#include "json/scan.h"

enum { VALUES = 1000000 };

/* Any bits; an everyday size; few digits; or a power of two, where the shortest digits differ. */
static double random_double(int kind) {
    uint64_t bits = (uint64_t)next_random() << 33 ^ (uint64_t)next_random() << 2 ^ next_random();
    double value;
    memcpy(&value, &bits, sizeof value);
    switch (kind % 4) {
    case 0: return isfinite(value) ? value : -0.0;
    case 1: return ldexp((double)(bits >> 11), (int)(next_random() % 80) - 72);
    case 2: return ((double)(next_random() % 200000) - 100000) / pow(10, next_random() % 9);
    default: return ldexp(1, (int)(next_random() % 2098) - 1074);
    }
}

TEST(writes_the_first_of_15_16_and_17_digits_that_reads_back) {
    trb_buffer out = {0};
    for (int i = 0; i < VALUES; i++) {
        char expected[40];
        double value = random_double(i), again;
        int size = 0;
        for (int digits = DBL_DIG; size == 0 || strtod(expected, NULL) != value; digits++)
            size = snprintf(expected, sizeof expected, "%.*g", digits, value);
        if (!strpbrk(expected, ".e")) memcpy(expected + size, ".0", sizeof ".0");
        trb_buffer_clear(&out);
        trb_json_add_double(&out, value);
        assert_text(trb_buffer_text(&out), expected);
        assert_true(trb_json_to_double(trb_buffer_text(&out), &again) && again == value);
    }
    trb_buffer_free(&out);
}

TEST(reads_as_strtod_does_and_tells_when_a_digit_is_lost) {
    for (int i = 0; i < VALUES; i++) {
        char text[40], again[40];
        int digits = 1 + i % DBL_DECIMAL_DIG;
        double start = random_double(i);
        (void)snprintf(text, sizeof text, "%.*e", digits - 1, start == 0 ? 1 : start);
        *(strchr(text, 'e') - 1) = (char)('1' + next_random() % 9);
        double expected = strtod(text, NULL), value;
        (void)snprintf(again, sizeof again, "%.*e", digits - 1, expected);
        bool kept = trb_json_to_double(trb_text_of(text), &value);
        assert_int_equal(kept, strcmp(text, again) == 0);
        assert_true(!kept || value == expected);
    }
}

TEST(reads_a_fraction_the_short_way_as_the_long_way_does) {
    for (int i = 0; i < VALUES; i++) {
        char text[400];
        double value, expected;
        int size = snprintf(text, sizeof text, "%.*f", 1 + i / 4 % 22, random_double(i));
        if (next_random() % 2) text[size - 1] = (char)('0' + next_random() % 10);
        trb_json_reader reader = trb_json_open(trb_text_of(text));
        trb_text raw = trb_json_read(&reader).raw;
        if (reader.decimals < 0 || !trb_fixed_read(raw, reader.digits, reader.decimals, &value))
            continue;
        assert_true(trb_json_to_double(raw, &expected));
        assert_true(value == expected && !signbit(value) == !signbit(expected));
    }
}

TEST(finds_the_first_byte_that_is_not_plain_at_any_position) {
    char text[50];
    for (size_t size = 1; size <= sizeof text; size++) {
        for (size_t at = 0; at < size; at++) {
            for (int byte = 0; byte < 256; byte++) {
                memset(text, '#', size);
                text[at] = (char)byte;
                bool is_plain = byte >= 0x20 && byte < 0x80 && byte != '"' && byte != '\\';
                trb_text walled = {against_a_wall((trb_text){text, size}), size};
                assert_int_equal(trb_json_plain_size(walled), is_plain ? size : at);
                assert_int_equal(trb_json_is_all_plain(walled), is_plain);
                assert_int_equal(trb_json_plain_size_portably(walled), is_plain ? size : at);
            }
        }
    }
}

TEST(sorts_members_as_strcmp_does) {
    enum { MOST = 300 };
    static const char *const prefixes[] = {"", "q", "a_prefix_past_8_bytes", "\xC3\xA5"};
    static char names[MOST][64];
    static trb_json_member members[MOST], spare[MOST];
    for (size_t count = 0; count < MOST; count++) {
        for (size_t i = 0; i < count; i++) {
            (void)snprintf(names[i], sizeof names[i], "%s%s%zu", prefixes[count % 4],
                           prefixes[next_random() % 4], i * 7919 % MOST);
            members[i].name = trb_text_of(names[i]);
        }
        trb_json_sort_members(members, count, spare);
        for (size_t i = 1; i < count; i++)
            assert_true(strcmp(members[i - 1].name.data, members[i].name.data) < 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_the_first_of_15_16_and_17_digits_that_reads_back),
        cmocka_unit_test(reads_as_strtod_does_and_tells_when_a_digit_is_lost),
        cmocka_unit_test(reads_a_fraction_the_short_way_as_the_long_way_does),
        cmocka_unit_test(finds_the_first_byte_that_is_not_plain_at_any_position),
        cmocka_unit_test(sorts_members_as_strcmp_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
