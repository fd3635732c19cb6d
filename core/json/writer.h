/* JSON strings. Both functions take valid UTF-8, and write the quotes too. */
#ifndef TRB_JSON_WRITER_H
#define TRB_JSON_WRITER_H

#include "support/buffer.h"

void trb_json_add_string(trb_buffer *out, trb_text text);

/* Also escapes U+007F and above, for a header. */
void trb_json_add_ascii_string(trb_buffer *out, trb_text text);

#endif
