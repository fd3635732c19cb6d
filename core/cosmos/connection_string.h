/* Connection strings, by the .NET grammar. No message repeats any of the text. */
#ifndef TRB_CONNECTION_STRING_H
#define TRB_CONNECTION_STRING_H

#include "support/buffer.h"

/* The values point into `storage` or the text. Without an AccountKey, `key` is not given. */
typedef struct {
    trb_text endpoint;
    trb_text key;
    bool skip_verification;
    trb_buffer storage;
} trb_connection_string;

/* Call trb_connection_string_wipe afterwards, whatever the result. */
trb_status trb_connection_string_parse(trb_text text, trb_connection_string *parsed,
                                       trb_error *error);
void trb_connection_string_wipe(trb_connection_string *parsed);

#endif
