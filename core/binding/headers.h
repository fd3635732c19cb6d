/* The call option `headers`. */
#ifndef TRB_BINDING_HEADERS_H
#define TRB_BINDING_HEADERS_H

#include "binding/values.h"

/* Checks the table of names and values at the absolute `index`, and gives its lines, in a buffer
 * that stays on the stack. */
trb_status trb_lua_header_lines(lua_State *L, int index, bool is_raw, trb_text *lines,
                                trb_error *error);

#endif
