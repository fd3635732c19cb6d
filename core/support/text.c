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

bool trb_text_equal_folded(trb_text a, trb_text b) {
    return a.size == b.size && trb_text_starts_folded(a, b);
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

trb_text trb_text_of_integer(int64_t value, trb_digits *storage) {
    char *end = storage->bytes + sizeof storage->bytes;
    char *start = end;
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do {
        *--start = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude > 0);
    if (value < 0) *--start = '-';
    return trb_text_between(start, end);
}
