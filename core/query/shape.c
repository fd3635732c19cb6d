#include "query/shape.h"

#include "cosmos/sql.h"

static bool is_one_of(trb_sql_token token, const char *words) {
    for (trb_text rest = trb_text_of(words); token.kind == TRB_SQL_WORD && rest.data;)
        if (trb_text_equal_folded(token.text, trb_text_cut(&rest, ' '))) return true;
    return false;
}

static bool is_sign(trb_sql_token token, char sign) {
    return token.kind == TRB_SQL_OTHER && token.text.data[0] == sign;
}

/* The next token that means something; at the end, an empty word. */
static trb_sql_token take(trb_text *rest) {
    while (rest->size > 0) {
        trb_sql_token token = trb_sql_take_token(rest);
        if (token.kind != TRB_SQL_COMMENT && !trb_is_space(token.text.data[0])) return token;
    }
    return (trb_sql_token){TRB_SQL_WORD, TRB_TEXT("")};
}

static void skip_to_closing_bracket(trb_text *rest) {
    for (size_t depth = 1; depth > 0 && rest->size > 0;) {
        trb_sql_token token = take(rest);
        if (is_sign(token, '(')) depth++;
        else if (is_sign(token, ')')) depth--;
    }
}

trb_shape trb_shape_of(trb_text sql) {
    trb_shape shape = {0};
    trb_sql_token none = {TRB_SQL_WORD, TRB_TEXT("")}, earlier = none, last = none;
    while (sql.size > 0) {
        trb_sql_token token = take(&sql);
        bool last_is_keyword = !is_sign(earlier, '.'); /* and not a property, as in c.count */
        /* Anywhere but after FROM, a subquery works within one item. */
        if (is_one_of(token, "select") && is_sign(last, '(') && !is_one_of(earlier, "from"))
            skip_to_closing_bracket(&sql);
        shape.has_aggregate |= last_is_keyword && is_sign(token, '(') &&
                               is_one_of(last, "count countif sum min max avg makelist makeset");
        shape.has_groups |= is_one_of(token, "by") && is_one_of(last, "group");
        shape.is_distinct |= last_is_keyword && is_one_of(last, "distinct");
        shape.is_limited |= last_is_keyword && is_one_of(last, "top offset from") &&
                            (!is_one_of(last, "from") || is_sign(token, '('));
        earlier = last;
        last = token;
    }
    return shape;
}
