#include "cosmos/sql.h"

static bool is_word_character(char c) {
    return trb_is_alnum(c) || c == '_' || (unsigned char)c >= 0x80;
}

trb_sql_token trb_sql_take_token(trb_text *rest) {
    const char *text = rest->data;
    trb_sql_kind kind = TRB_SQL_OTHER;
    size_t size = 1;
    if (text[0] == '"' || text[0] == '\'') {
        while (size < rest->size && text[size] != text[0]) size += text[size] == '\\' ? 2 : 1;
        if (size >= rest->size) kind = TRB_SQL_OPEN_STRING;
        size = kind == TRB_SQL_OPEN_STRING ? rest->size : size + 1;
    } else if (trb_text_starts_folded(*rest, TRB_TEXT("--"))) {
        kind = TRB_SQL_COMMENT;
        while (size < rest->size && text[size] != '\n' && text[size] != '\r') size++;
    } else if (text[0] == '@' || is_word_character(text[0])) {
        kind = TRB_SQL_WORD;
        while (size < rest->size && is_word_character(text[size])) size++;
    }
    *rest = trb_text_after(*rest, size);
    return (trb_sql_token){kind, {text, size}};
}
