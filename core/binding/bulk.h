/* The row of a bulk request. */
#ifndef TRB_BINDING_BULK_H
#define TRB_BINDING_BULK_H

#include "binding/request.h"

trb_status trb_lua_write_bulk(trb_lua_request *request);

/* Each tells every job its fate: from the reply's results, or after a failure of the whole. */
trb_status trb_lua_read_bulk(trb_lua_request *request);
void trb_lua_read_failed_bulk(trb_lua_request *request);

#endif
