/* An operation of tributary.batch, as a batch or a bulk takes it. */
#ifndef TRB_BINDING_BATCH_H
#define TRB_BINDING_BATCH_H

#include "binding/request.h"

/* `entry` is a request whose table is one operation. The body is in a buffer on the stack. */
trb_status trb_lua_take_batch_operation(const trb_lua_request *entry,
                                        trb_batch_operation *operation);

#endif
