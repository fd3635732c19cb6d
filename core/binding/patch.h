#ifndef TRB_BINDING_PATCH_H
#define TRB_BINDING_PATCH_H

#include "binding/request.h"

/* The body of the patch that the request's table describes. It leaves scratch on the stack. */
trb_status trb_lua_write_patch(const trb_lua_request *request, trb_buffer *out);

#endif
