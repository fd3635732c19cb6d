/* The row of a request that a query asked for, and what a feed does as a query does. */
#ifndef TRB_BINDING_QUERY_H
#define TRB_BINDING_QUERY_H

#include "binding/request.h"
#include "query/query.h"

trb_status trb_lua_write_query_step(trb_lua_request *request);
trb_status trb_lua_read_query_step(trb_lua_request *request);

/* Pushes the action, and its count or seconds if it has no rows. Returns how many values. */
int trb_lua_push_step(lua_State *L, const trb_query_step *step);

/* Pushes the value of the service's JSON, which it uses up. */
trb_status trb_lua_decode_rows(lua_State *L, trb_buffer *rows, trb_error *error);

#endif
