#include "json/number.h"

#include <float.h>
#include <math.h>

#include "json/decimal.h"
#include "json/fixed.h"

bool trb_json_is_integer(trb_text number) {
    for (size_t i = 1; i < number.size; i++)
        if (!trb_is_digit(number.data[i])) return false;
    return !trb_text_equal(number, TRB_TEXT("-0"));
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

typedef struct {
    char digits[DBL_DECIMAL_DIG];
    size_t count; /* which may be more than there is room for */
} mantissa;

/* The digits before the exponent, without the zeros at either end. */
static mantissa mantissa_of(trb_text number) {
    mantissa found = {{0}, 0};
    for (size_t i = 0, seen = 0; i < number.size && trb_lower(number.data[i]) != 'e'; i++) {
        char digit = number.data[i];
        if (!trb_is_digit(digit) || (seen == 0 && digit == '0')) continue;
        if (seen < sizeof found.digits) found.digits[seen] = digit;
        seen++;
        if (digit != '0') found.count = seen;
    }
    return found;
}

bool trb_json_to_double(trb_text number, double *value) {
    if (!trb_decimal_read(number.data, number.size, value)) return false;
    if (number.size <= DBL_DIG && isnormal(*value)) return true;

    char text[TRB_DECIMAL_ROOM];
    mantissa given = mantissa_of(number);
    if (given.count == 0 || (given.count <= DBL_DIG && isnormal(*value))) return true;
    if (given.count > DBL_DECIMAL_DIG) return false;
    size_t size = trb_decimal_write(*value, (int)given.count, text);
    mantissa kept = mantissa_of((trb_text){text, size});
    return kept.count == given.count && memcmp(kept.digits, given.digits, given.count) == 0;
}

static bool is_below_one(trb_text number) {
    double magnitude = 0, exponent = 0;
    size_t i = number.data[0] == '-';
    for (; i < number.size && trb_is_digit(number.data[i]); i++)
        magnitude += magnitude > 0 || number.data[i] != '0';
    if (magnitude == 0)
        for (i += i < number.size && number.data[i] == '.';
             i < number.size && number.data[i] == '0'; i++)
            magnitude--;
    while (i < number.size && trb_lower(number.data[i]) != 'e') i++;
    trb_text rest = trb_text_after(number, i);
    for (; i < number.size; i++)
        if (trb_is_digit(number.data[i])) exponent = exponent * 10 + (number.data[i] - '0');
    return magnitude + (trb_text_has(rest, '-') ? -exponent : exponent) <= 0;
}

double trb_json_nearest_double(trb_text number) {
    double value;
    if (trb_decimal_read(number.data, number.size, &value)) return value;
    return copysign(is_below_one(number) ? 0 : HUGE_VAL, number.data[0] == '-' ? -1 : 1);
}

static size_t write_double(double value, char *out) {
    for (int digits = DBL_DIG;; digits++) {
        double again;
        size_t size = trb_decimal_write(value, digits, out);
        if (digits == DBL_DECIMAL_DIG || (trb_decimal_read(out, size, &again) && again == value))
            return size;
    }
}

void trb_json_add_double(trb_buffer *out, double value) {
    char *room = trb_buffer_reserve(out, TRB_DECIMAL_ROOM);
    if (!room) return;
    size_t size = trb_fixed_write(value, room);
    out->size += size;
    if (size > 0) return;
    trb_text text = {room, write_double(value, room)};
    out->size += text.size;
    if (trb_json_is_integer(text) || value == 0) trb_buffer_add_string(out, ".0");
}
