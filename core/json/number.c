#include "json/number.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_DOUBLE_TEXT = 400 };

bool trb_json_is_integer(trb_text number) {
    return !trb_text_has(number, '.') && !trb_text_has(number, 'e') && !trb_text_has(number, 'E') &&
           !trb_text_equal(number, TRB_TEXT("-0"));
}

bool trb_json_to_integer(trb_text number, int64_t *value) {
    if (number.data[0] != '-') return trb_text_to_natural(number, value);
    if (trb_text_equal(number, TRB_TEXT("-9223372036854775808"))) {
        *value = INT64_MIN;
        return true;
    }
    if (!trb_text_to_natural(trb_text_after(number, 1), value) || *value == 0) return false;
    *value = -*value;
    return true;
}

/* strtod and printf follow the host program's LC_NUMERIC. These two set this thread's aside. */
static locale_t enter_c_locale(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static void leave_c_locale(locale_t previous) {
    if (previous) freelocale(uselocale(previous));
}

/* Copies the digits of the mantissa, without the zeros at either end. */
static trb_text significant_digits(const char *number, char *out) {
    size_t count = 0;
    for (; *number && trb_lower(*number) != 'e'; number++)
        if (trb_is_digit(*number) && (count > 0 || *number != '0')) out[count++] = *number;
    while (count > 0 && out[count - 1] == '0') count--;
    return (trb_text){out, count};
}

static bool keeps_digits(const char *number, double value) {
    char given_digits[LONGEST_DOUBLE_TEXT];
    trb_text given = significant_digits(number, given_digits);
    if (given.size == 0 || (given.size <= DBL_DIG && isnormal(value))) return true;
    if (given.size > DBL_DECIMAL_DIG) return false;

    char printed[32];
    char printed_digits[sizeof printed];
    (void)snprintf(printed, sizeof printed, "%.*e", (int)given.size - 1, value);
    return trb_text_equal(given, significant_digits(printed, printed_digits));
}

bool trb_json_to_double(trb_text number, double *value) {
    char text[LONGEST_DOUBLE_TEXT];
    if (number.size >= sizeof text) return false;
    memcpy(text, number.data, number.size);
    text[number.size] = '\0';

    locale_t previous = enter_c_locale();
    *value = strtod(text, NULL);
    bool kept = previous && keeps_digits(text, *value);
    leave_c_locale(previous);
    return kept;
}

void trb_json_add_double(trb_buffer *out, double value) {
    char text[32];
    locale_t previous = enter_c_locale();
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) break;
    }
    leave_c_locale(previous);
    out->failed |= !previous;
    trb_buffer_add_string(out, text);
    if (!strpbrk(text, ".e")) trb_buffer_add_string(out, ".0");
}
