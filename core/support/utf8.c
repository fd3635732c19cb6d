#include "support/utf8.h"

int32_t trb_utf8_next(trb_text *text) {
    static const int32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text->data;
    trb_text whole = *text;
    *text = trb_text_after(whole, 1);
    if (bytes[0] < 0x80) return bytes[0];

    size_t size = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || whole.size < size) return TRB_UTF8_INVALID;
    int32_t point = bytes[0] & (0x7F >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return TRB_UTF8_INVALID;
        point = point << 6 | (bytes[i] & 0x3F);
    }
    if (point < smallest[size] || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF))
        return TRB_UTF8_INVALID;
    *text = trb_text_after(whole, size);
    return point;
}

size_t trb_utf8_encode(int32_t code_point, char *out) {
    static const int32_t lead[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t size = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--) {
        out[i] = (char)(0x80 | (code_point & 0x3F));
        code_point >>= 6;
    }
    out[0] = (char)(lead[size] | code_point);
    return size;
}

bool trb_utf8_is_valid(trb_text text) {
    unsigned char seen = 0;
    for (size_t i = 0; i < text.size; i++) seen |= (unsigned char)text.data[i];
    if (seen < 0x80) return true;
    while (text.size > 0)
        if (trb_utf8_next(&text) == TRB_UTF8_INVALID) return false;
    return true;
}

static bool is_white_space(int32_t point) {
    return (point >= 0x09 && point <= 0x0D) || point == 0x20 || point == 0x85 || point == 0xA0 ||
           point == 0x1680 || (point >= 0x2000 && point <= 0x200A) || point == 0x2028 ||
           point == 0x2029 || point == 0x202F || point == 0x205F || point == 0x3000;
}

bool trb_utf8_is_blank(trb_text text) {
    while (text.size > 0)
        if (!is_white_space(trb_utf8_next(&text))) return false;
    return true;
}

void trb_utf8_make_printable(char *text, size_t size) {
    for (trb_text rest = {text, size}; rest.size > 0;) {
        char *start = text + (size - rest.size);
        int32_t point = trb_utf8_next(&rest);
        if (point < 0x20 || (point >= 0x7F && point <= 0x9F))
            memset(start, point == TRB_UTF8_INVALID ? '?' : ' ', (size_t)(rest.data - start));
    }
}

size_t trb_utf16_length(trb_text text) {
    size_t units = 0;
    while (text.size > 0) units += trb_utf8_next(&text) > 0xFFFF ? 2 : 1;
    return units;
}

/* Surrogate pairs sort before U+E000, so the end of the basic plane moves past them. */
static int32_t utf16_rank(int32_t point) {
    return point >= 0xE000 && point <= 0xFFFF ? point + 0x110000 : point;
}

int trb_utf16_compare(trb_text a, trb_text b) {
    while (a.size > 0 && b.size > 0) {
        int32_t difference = utf16_rank(trb_utf8_next(&a)) - utf16_rank(trb_utf8_next(&b));
        if (difference != 0) return difference;
    }
    return (a.size > 0) - (b.size > 0);
}
