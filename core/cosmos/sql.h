/* The tokens of the query language. */
#ifndef TRB_SQL_H
#define TRB_SQL_H

#include "support/text.h"

typedef enum { TRB_SQL_WORD, TRB_SQL_COMMENT, TRB_SQL_OPEN_STRING, TRB_SQL_OTHER } trb_sql_kind;

typedef struct {
    trb_sql_kind kind;
    trb_text text;
} trb_sql_token;

/* Takes one token off `rest`, which is not empty. A parameter is a word that starts with '@'. */
trb_sql_token trb_sql_take_token(trb_text *rest);

#endif
