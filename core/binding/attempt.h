/* What a driver sends: one request, and its reply. A Cosmos exchange is a series of attempts, and a
 * plain HTTP request is one. The userdata of both start with this. */
#ifndef TRB_BINDING_ATTEMPT_H
#define TRB_BINDING_ATTEMPT_H

#include "binding/values.h"
#include "curl/multi.h"
#include "http/wire.h"

typedef struct trb_lua_attempt trb_lua_attempt;

struct trb_lua_attempt {
    /* Makes the request when its turn has come. NULL when there is nothing to send after all. */
    const trb_request *(*make)(trb_lua_attempt *attempt);
    trb_reply *reply; /* NULL once the userdata is spent */

    const trb_request *request; /* while the attempt is open */
    double opened_at;
    trb_flight *flight;
    lua_Integer ticket;
    trb_wire_reader wire;
};

/* Defines a type with `methods`, and those that drivers call on any attempt. */
void trb_lua_define_attempt_type(lua_State *L, const char *type, const luaL_Reg *methods);

trb_lua_attempt *trb_lua_check_attempt(lua_State *L, int index);

/* False when there is nothing to send. */
bool trb_lua_open_attempt(trb_lua_attempt *attempt);

/* Stops whatever a driver has under way. */
void trb_lua_close_attempt(trb_lua_attempt *attempt);

#endif
