/* The parts of tributary.core. Each adds its functions to the table on top of the stack. */
#ifndef TRB_MODULE_H
#define TRB_MODULE_H

#include "binding/compat.h"

void trb_lua_open_account(lua_State *L);
void trb_lua_open_bulk(lua_State *L);
void trb_lua_open_certificate(lua_State *L);
void trb_lua_open_child(lua_State *L);
void trb_lua_open_headers(lua_State *L);
void trb_lua_open_http(lua_State *L);
void trb_lua_open_curl(lua_State *L);
void trb_lua_open_exchange(lua_State *L);
void trb_lua_open_feed(lua_State *L);
void trb_lua_open_base64(lua_State *L);
void trb_lua_open_seal(lua_State *L);
void trb_lua_open_frame(lua_State *L);
void trb_lua_open_json(lua_State *L);
void trb_lua_open_keys(lua_State *L);
void trb_lua_open_model(lua_State *L);
void trb_lua_open_partition_key(lua_State *L);
void trb_lua_open_query(lua_State *L);
void trb_lua_open_settings(lua_State *L);
void trb_lua_open_signals(lua_State *L);
void trb_lua_open_undo(lua_State *L);

#endif
