/* The row of a request that a feed asked for. */
#ifndef TRB_BINDING_FEED_H
#define TRB_BINDING_FEED_H

#include "binding/request.h"

trb_status trb_lua_write_feed_step(trb_lua_request *request);
trb_status trb_lua_read_feed_step(trb_lua_request *request);

#endif
