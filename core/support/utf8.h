/* UTF-8, and the UTF-16 view of it that .NET's rules are written in. */
#ifndef TRB_UTF8_H
#define TRB_UTF8_H

#include "support/text.h"

enum { TRB_UTF8_INVALID = -1 };

/* Takes one code point off `text`, which is not empty. An invalid sequence takes one byte. */
int32_t trb_utf8_next(trb_text *text);

/* Writes one to four bytes, and returns how many. */
size_t trb_utf8_encode(int32_t code_point, char *out);

bool trb_utf8_is_valid(trb_text text);

/* True for empty text and for Unicode white space alone, like String.IsNullOrWhiteSpace. */
bool trb_utf8_is_blank(trb_text text);

/* Overwrites control characters with spaces, and invalid bytes with '?'. */
void trb_utf8_make_printable(char *text, size_t size);

size_t trb_utf16_length(trb_text text);

/* Orders by UTF-16 code unit, like StringComparer.Ordinal. */
int trb_utf16_compare(trb_text a, trb_text b);

#endif
