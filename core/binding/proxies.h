/* Tables that show other contents than they hold, through their metatables. */
#ifndef TRB_BINDING_PROXIES_H
#define TRB_BINDING_PROXIES_H

#include "binding/values.h"

typedef enum {
    TRB_PLAIN_TABLE,  /* whatever methods it has */
    TRB_LISTED_PROXY, /* it has __pairs; or it is empty, and has __len and __index */
    TRB_OPAQUE_PROXY, /* it is empty, shows data through __index, and cannot list it */
} trb_table_kind;

/* Of the table on top of the stack. It calls no metamethod. */
trb_table_kind trb_lua_table_kind(lua_State *L);

/* Replaces the value on top with a copy in which each listed proxy is a plain table. That runs the
 * user's code, so it is done before an encoder holds pointers into any table. False when there are
 * more than `budget` entries. */
bool trb_lua_resolve_proxies(lua_State *L, size_t budget);

#endif
