/* A settings file, as .NET reads one: names joined by ':', and values that are all text. It takes
 * comments and trailing commas as .NET does; and also single quotes, literals in any case, and raw
 * control characters in strings. */
#ifndef TRB_JSON_SETTINGS_H
#define TRB_JSON_SETTINGS_H

#include "support/buffer.h"

/* The text lives until the call returns. */
typedef void trb_setting_sink(void *context, trb_text name, trb_text value);

/* `work` is the caller's, so that a sink may jump out. A failure is TRB_FORMAT, and names the line
 * but none of its text. */
trb_status trb_settings_read(trb_text text, trb_buffer *work, trb_setting_sink *sink, void *context,
                             trb_error *error);

#endif
