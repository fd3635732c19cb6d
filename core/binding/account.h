/* Accounts and their containers as Lua objects. */
#ifndef TRB_BINDING_ACCOUNT_H
#define TRB_BINDING_ACCOUNT_H

#include "binding/values.h"
#include "cosmos/account.h"

#define TRB_LUA_ACCOUNT "tributary.account"
#define TRB_LUA_CONTAINER "tributary.container"

/* Each holds a reference to its account. */
typedef struct {
    trb_account *account;
    trb_container *container; /* NULL in the userdata of the account itself */
} trb_lua_handle;

/* Raises for an object that has been finalized. */
trb_lua_handle *trb_lua_check_handle(lua_State *L, int index, const char *type);

#endif
