/* Bytes that are stored as base64 in a JSON string. */
#ifndef TRB_JSON_PAYLOAD_H
#define TRB_JSON_PAYLOAD_H

#include "support/text.h"

/* Decodes in place the `*size` bytes that stand between the string's quotes. The service may write
 * '/' as "\/" there, and other writers '+' as "\u002B". False when it is not base64. */
bool trb_json_decode_payload(char *raw, size_t *size);

#endif
