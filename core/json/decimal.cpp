#include "json/decimal.h"

#include <charconv>

bool trb_decimal_read(const char *text, size_t size, double *value) {
    return std::from_chars(text, text + size, *value).ec == std::errc();
}

size_t trb_decimal_write(double value, int digits, char *out) {
    auto end =
        std::to_chars(out, out + TRB_DECIMAL_ROOM, value, std::chars_format::general, digits);
    return static_cast<size_t>(end.ptr - out);
}
