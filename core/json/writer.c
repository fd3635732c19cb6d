#include "json/writer.h"

#include "support/utf8.h"
#include "json/scan.h"

static void add_code_unit(trb_buffer *out, int32_t unit) {
    trb_buffer_add_string(out, "\\u");
    for (int shift = 12; shift >= 0; shift -= 4)
        trb_buffer_add_char(out, "0123456789abcdef"[unit >> shift & 0xF]);
}

static void add_escape(trb_buffer *out, int32_t point) {
    static const char meanings[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    const char *meaning = point < 0x80 ? memchr(meanings, point, sizeof meanings - 1) : NULL;
    if (meaning) {
        trb_buffer_add_char(out, '\\');
        trb_buffer_add_char(out, letters[meaning - meanings]);
    } else if (point > 0xFFFF) {
        add_code_unit(out, 0xD800 + ((point - 0x10000) >> 10));
        add_code_unit(out, 0xDC00 + (point & 0x3FF));
    } else {
        add_code_unit(out, point);
    }
}

static void add_quoted(trb_buffer *out, trb_text text, unsigned char highest_plain) {
    bool skims =
        highest_plain >= 0x7F || !trb_text_has(text, 0x7F); /* scan.h takes DEL for plain */
    trb_buffer_add_char(out, '"');
    while (text.size > 0) {
        size_t plain = skims ? trb_json_plain_size(text) : 0;
        for (; plain < text.size; plain++) {
            unsigned char c = (unsigned char)text.data[plain];
            if (c < 0x20 || c > highest_plain || c == '"' || c == '\\') break;
        }
        trb_buffer_add(out, (trb_text){text.data, plain});
        text = trb_text_after(text, plain);
        if (text.size > 0) add_escape(out, trb_utf8_next(&text));
    }
    trb_buffer_add_char(out, '"');
}

void trb_json_add_string(trb_buffer *out, trb_text text) { add_quoted(out, text, 0xFF); }

void trb_json_add_ascii_string(trb_buffer *out, trb_text text) { add_quoted(out, text, 0x7E); }
