/* An exchange as a Lua object, and the two translations at its ends. */
#ifndef TRB_BINDING_EXCHANGE_H
#define TRB_BINDING_EXCHANGE_H

#include "binding/values.h"
#include "cosmos/initializer.h"
#include "curl/multi.h"
#include "http/wire.h"

#define TRB_LUA_ACCOUNT "tributary.account"
#define TRB_LUA_CONTAINER "tributary.container"
#define TRB_LUA_EXCHANGE "tributary.exchange"

/* Each of the three userdata holds a reference to its account. */
typedef struct {
    trb_account *account;
    trb_container *container; /* NULL in the userdata of the account itself */
} trb_lua_handle;

typedef struct {
    trb_exchange *exchange;
    trb_account *account;
    trb_initializer *initializer; /* optional */
    /* What a driver keeps while an attempt is under way. */
    trb_flight *flight;
    lua_Integer ticket;
    const trb_request *request;
    trb_wire_reader wire;
} trb_lua_exchange;

/* These raise for an object that has been finalized. */
trb_lua_handle *trb_lua_check_handle(lua_State *L, int index, const char *type);
trb_lua_exchange *trb_lua_check_exchange(lua_State *L, int index);

/* Encodes the request table at the absolute `index`, and begins the exchange. The table's fields
 * are described in lua/tributary/types/core.lua. */
trb_status trb_lua_begin_request(lua_State *L, int index, trb_lua_exchange *box, trb_error *error);

/* Pushes the two results that the request's `reading` asks of a successful exchange. */
trb_status trb_lua_push_results(lua_State *L, int index, trb_exchange *exchange, trb_error *error);

#endif
