/* The kinds of request that Lua can make. Each is a row: how its table becomes an operation, and
 * how the reply becomes one result. lua/tributary/types/requests.lua lists their fields. */
#ifndef TRB_BINDING_REQUEST_H
#define TRB_BINDING_REQUEST_H

#include "binding/values.h"
#include "cosmos/batch.h"
#include "cosmos/initializer.h"

/* What a row works on. */
typedef struct {
    lua_State *L;
    int table; /* the request's absolute index */
    trb_exchange *exchange;
    trb_operation operation; /* starts with its kind, its container and the fields that all take */
    trb_digits id;           /* room for the operation's item id */
    trb_initializer **initializer;
    int *pinned; /* a reference in the registry, which the exchange drops when it ends */
    bool writes; /* starts as its kind's effect says; a row with an initializer sets it */
    trb_error *error;
} trb_lua_request;

typedef struct {
    const char *name;
    trb_operation_kind kind;
    /* Completes the operation and writes its body; or else makes an initializer. Optional. */
    trb_status (*write)(trb_lua_request *request);
    /* Pushes the result. */
    trb_status (*read)(trb_lua_request *request);
    /* Pushes the result for an absent item. Without it, that is a failure. */
    void (*absent)(lua_State *L);
} trb_lua_row;

/* Each list ends with a row that has no name. */
extern const trb_lua_row trb_lua_item_rows[], trb_lua_layout_rows[], trb_lua_snapshot_rows[],
    trb_lua_raw_rows[];

/* Pushes a field of the request, and returns its absolute index; or 0, with nothing pushed. */
int trb_lua_push_request_field(const trb_lua_request *request, const char *name);
int64_t trb_lua_request_integer(const trb_lua_request *request, const char *name);

static inline trb_text trb_lua_request_text(const trb_lua_request *request, const char *name) {
    return trb_lua_text_field(request->L, request->table, name);
}

/* The JSON of the value at `index`, in a buffer that stays on the stack. */
trb_status trb_lua_encode_aside(const trb_lua_request *request, int index, trb_text *json);

/* Parts that rows of several files share. */
trb_status trb_lua_write_partition_key(trb_lua_request *request);
trb_status trb_lua_write_json_body(trb_lua_request *request);
trb_status trb_lua_write_query(trb_lua_request *request);
trb_status trb_lua_write_layout(trb_lua_request *request, trb_layout layout);
trb_status trb_lua_read_json(trb_lua_request *request);
trb_status trb_lua_read_true(trb_lua_request *request);
trb_status trb_lua_read_one(trb_lua_request *request);
void trb_lua_push_zero(lua_State *L);

/* An empty batch in the request's body, once it has its partition key. */
trb_batch trb_lua_begin_batch(const trb_lua_request *request);
/* Which operations took effect. The request's field `list` has one entry for each. */
trb_status trb_lua_read_batch(const trb_lua_request *request, const char *list,
                              bool applied[TRB_MAX_BATCH], size_t *count);

/* Whether the request's if_none_match is still the etag. Some servers send the item anyway. */
bool trb_lua_is_unchanged(const trb_lua_request *request);

/* Sets the status, the charge and the like in the table on top of the stack. */
void trb_lua_set_details(lua_State *L, const trb_outcome *outcome);
/* The same as trb_lua_fail, with those details. */
int trb_lua_fail_with_details(lua_State *L, const trb_outcome *outcome);

#endif
