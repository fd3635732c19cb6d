/* What a search of a SQLite file takes and gives, for Lua. */
#ifndef TRB_BINDING_SQLITE_SEARCH_H
#define TRB_BINDING_SQLITE_SEARCH_H

#include "binding/values.h"
#include "sqlite/search.h"

/* Reads a method's arguments from the third on: a stream key of the type, a tributary.Search, and
 * the `last` of the step before, if any. The search borrows from the stack. */
void trb_lua_read_search(lua_State *L, trb_search *search);

/* Pushes { found, last }, without `last` at the end. */
void trb_lua_push_search_step(lua_State *L, const trb_search_step *step);

#endif
