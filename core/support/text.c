#include "support/text.h"

int trb_hex_value(char c) {
    if (trb_is_digit(c)) return c - '0';
    c = trb_lower(c);
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

bool trb_text_starts_folded(trb_text text, trb_text prefix) {
    if (text.size < prefix.size) return false;
    for (size_t i = 0; i < prefix.size; i++)
        if (trb_lower(text.data[i]) != trb_lower(prefix.data[i])) return false;
    return true;
}

const char *trb_text_find_folded(trb_text text, trb_text needle) {
    for (size_t i = 0; i < text.size; i++)
        if (trb_text_starts_folded(trb_text_after(text, i), needle)) return text.data + i;
    return NULL;
}

bool trb_text_has(trb_text text, char c) {
    return text.size > 0 && memchr(text.data, c, text.size) != NULL;
}

bool trb_text_has_control(trb_text text) {
    for (size_t i = 0; i < text.size; i++)
        if (trb_is_control(text.data[i])) return true;
    return false;
}

trb_text trb_text_trim(trb_text text) {
    while (text.size > 0 && trb_is_space(text.data[0])) text = trb_text_after(text, 1);
    while (text.size > 0 && trb_is_space(text.data[text.size - 1])) text.size--;
    return text;
}

trb_text trb_text_cut(trb_text *rest, char separator) {
    trb_text all = *rest;
    const char *found = all.size > 0 ? memchr(all.data, separator, all.size) : NULL;
    if (!found) {
        *rest = TRB_NO_TEXT;
        return all;
    }
    *rest = trb_text_between(found + 1, all.data + all.size);
    return trb_text_between(all.data, found);
}

bool trb_text_to_natural(trb_text text, int64_t *value) {
    int64_t total = 0;
    if (text.size == 0) return false;
    for (size_t i = 0; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (!trb_is_digit(text.data[i])) return false;
        if (total >= INT64_MAX / 10 && total > (INT64_MAX - digit) / 10) return false;
        total = total * 10 + digit;
    }
    *value = total;
    return true;
}

#define PAIRS(ten) ten "0" ten "1" ten "2" ten "3" ten "4" ten "5" ten "6" ten "7" ten "8" ten "9"

void trb_write_digits(uint64_t value, size_t count, char *out) {
    static const char pairs[] = PAIRS("0") PAIRS("1") PAIRS("2") PAIRS("3") PAIRS("4") PAIRS("5")
        PAIRS("6") PAIRS("7") PAIRS("8") PAIRS("9");
    for (; count > 1; count -= 2, value /= 100) memcpy(out + count - 2, pairs + value % 100 * 2, 2);
    if (count > 0) *out = (char)('0' + value % 10);
}

char *trb_write_natural(uint64_t value, char *out) {
    size_t count = 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10) count++;
    trb_write_digits(value, count, out);
    return out + count;
}

trb_text trb_text_of_integer(int64_t value, trb_digits *storage) {
    return trb_text_between(storage->bytes, trb_write_integer(value, storage->bytes));
}
