/* The row of a request that a query asked for. */
#ifndef TRB_BINDING_QUERY_H
#define TRB_BINDING_QUERY_H

#include "binding/request.h"

trb_status trb_lua_write_query_step(trb_lua_request *request);
trb_status trb_lua_read_query_step(trb_lua_request *request);

#endif
