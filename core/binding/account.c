#include "binding/account.h"

#include "binding/module.h"
#include "support/clock.h"

trb_lua_handle *trb_lua_check_handle(lua_State *L, int index, const char *type) {
    trb_lua_handle *handle = luaL_checkudata(L, index, type);
    luaL_argcheck(L, handle->account, index, "used after it was finalized");
    return handle;
}

static trb_account *check_account(lua_State *L) {
    return trb_lua_check_handle(L, 1, TRB_LUA_ACCOUNT)->account;
}

static trb_container *check_container(lua_State *L) {
    return trb_lua_check_handle(L, 1, TRB_LUA_CONTAINER)->container;
}

/* (client options) -> account */
static int new_account(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    trb_error error;
    trb_text key = trb_lua_text_field(L, 1, "key");
    trb_text token = trb_lua_text_field(L, 1, "resource_token");
    bool has_key = trb_lua_flag_field(L, 1, "key"); /* text, or a function */
    trb_account_options options = {
        .connection_string = trb_lua_text_field(L, 1, "connection_string"),
        .endpoint = trb_lua_text_field(L, 1, "endpoint"),
        .credential = has_key      ? TRB_ACCOUNT_KEY
                      : token.data ? TRB_RESOURCE_TOKEN
                                   : TRB_ENTRA_TOKEN,
        .secret = key.data ? key : token,
        .has_credential = has_key || token.data || trb_lua_flag_field(L, 1, "token_provider"),
        .allow_http = trb_lua_flag_field(L, 1, "allow_http"),
        .hedges = trb_lua_flag_field(L, 1, "hedge"),
    };
    lua_getfield(L, 1, "preferred_regions");
    if (!lua_isnil(L, -1))
        options.preferred_regions =
            trb_lua_push_texts(L, lua_gettop(L), &options.preferred_region_count);
    trb_lua_handle *handle = trb_lua_push_object(L, sizeof *handle, TRB_LUA_ACCOUNT);
    TRB_LUA_TRY(trb_account_new(&options, &handle->account, &error));
    return 1;
}

static int release(lua_State *L) {
    trb_lua_handle *handle = luaL_testudata(L, 1, TRB_LUA_ACCOUNT);
    if (!handle) handle = luaL_checkudata(L, 1, TRB_LUA_CONTAINER);
    trb_account_release(handle->account);
    handle->account = NULL;
    return 0;
}

static int close_account(lua_State *L) {
    trb_account_close(check_account(L));
    return 0;
}

/* () -> the endpoint's origin, whether the connection string turns verification off, and the kind
 * of credential */
static int describe(lua_State *L) {
    const trb_account *account = check_account(L);
    lua_pushstring(L, account->regions.given.origin);
    lua_pushboolean(L, account->skip_verification);
    static const char *const kinds[] = {[TRB_ACCOUNT_KEY] = "key",
                                        [TRB_RESOURCE_TOKEN] = "resource_token",
                                        [TRB_ENTRA_TOKEN] = "token_provider"};
    lua_pushstring(L, kinds[account->credential.kind]);
    return 3;
}

/* (token, expiry in Unix seconds, seconds until renewal or nil) -> true */
static int set_token(lua_State *L) {
    trb_error error;
    trb_account *account = check_account(L);
    trb_text token = trb_lua_check_text(L, 2);
    int64_t expires_at = (int64_t)luaL_checkinteger(L, 3);
    if (!account->closed)
        TRB_LUA_TRY(trb_credential_set_token(&account->credential, token, expires_at,
                                             luaL_optinteger(L, 4, 0), trb_clock_now().wall,
                                             &error));
    lua_pushboolean(L, true);
    return 1;
}

/* (key) -> true */
static int set_key(lua_State *L) {
    trb_error error;
    trb_account *account = check_account(L);
    if (!account->closed)
        TRB_LUA_TRY(trb_credential_set_key(&account->credential, trb_lua_check_text(L, 2), &error));
    lua_pushboolean(L, true);
    return 1;
}

/* () -> whether it is usable, whether it is due for renewal, and whether the service rejected it */
static int credential_state(lua_State *L) {
    const trb_credential *credential = &check_account(L)->credential;
    int64_t now = trb_clock_now().wall;
    lua_pushboolean(L, trb_credential_is_usable(credential, now));
    lua_pushboolean(L, trb_credential_is_due(credential, now));
    lua_pushboolean(L, credential->is_rejected);
    return 3;
}

/* Makes a secret that the service rejected usable again. */
static int clear_rejection(lua_State *L) {
    check_account(L)->credential.is_rejected = false;
    return 0;
}

static int stats(lua_State *L) {
    const trb_totals *totals = &check_account(L)->totals;
    lua_createtable(L, 0, 8);
    trb_lua_set_integer(L, "operations", totals->operations);
    trb_lua_set_integer(L, "failures", totals->failures);
    trb_lua_set_integer(L, "requests", totals->requests);
    trb_lua_set_integer(L, "retries", totals->retries);
    trb_lua_set_integer(L, "throttled", totals->throttled);
    trb_lua_set_integer(L, "bytes_sent", totals->bytes_sent);
    trb_lua_set_integer(L, "bytes_received", totals->bytes_received);
    trb_lua_set_number(L, "request_charge", totals->request_charge);
    return 1;
}

/* (database id, id) -> container */
static int container(lua_State *L) {
    trb_error error;
    trb_account *account = check_account(L);
    trb_container *found;
    TRB_LUA_TRY(trb_account_container(account, trb_lua_check_text(L, 2), trb_lua_check_text(L, 3),
                                      &found, &error));
    trb_lua_handle *handle = trb_lua_push_object(L, sizeof *handle, TRB_LUA_CONTAINER);
    trb_account_retain(account);
    *handle = (trb_lua_handle){account, found};
    return 1;
}

/* () -> database/container */
static int name(lua_State *L) {
    const trb_container *named = check_container(L);
    lua_pushlstring(L, named->database_id.data, named->database_id.size);
    lua_pushliteral(L, "/");
    lua_pushlstring(L, named->id.data, named->id.size);
    lua_concat(L, 3);
    return 1;
}

static int session_token(lua_State *L) {
    const trb_session *session = &check_container(L)->session;
    if (!session->ranges) return 0;
    trb_buffer *text = trb_lua_push_scratch(L);
    trb_session_format(session, text);
    return trb_lua_return_buffer(L, text);
}

/* (what is shared now, or nil) -> what should be, once the two are merged */
static int share_session(lua_State *L) {
    trb_container *shared = check_container(L);
    trb_container_take_shared(shared, trb_lua_optional_text(L, 2));
    trb_buffer *text = trb_lua_push_scratch(L);
    trb_container_share(shared, text);
    return trb_lua_return_buffer(L, text);
}

static int take_shared_session(lua_State *L) {
    trb_container_take_shared(check_container(L), trb_lua_check_text(L, 2));
    return 0;
}

/* () -> 1 or 2; or 0, until the container has been read */
static int hash_version(lua_State *L) {
    lua_pushinteger(L, check_container(L)->hash_version);
    return 1;
}

void trb_lua_open_account(lua_State *L) {
    static const luaL_Reg account_methods[] = {{"__gc", release},
                                               {"close", close_account},
                                               {"describe", describe},
                                               {"set_token", set_token},
                                               {"set_key", set_key},
                                               {"credential_state", credential_state},
                                               {"clear_rejection", clear_rejection},
                                               {"stats", stats},
                                               {"container", container},
                                               {NULL, NULL}};
    static const luaL_Reg container_methods[] = {{"__gc", release},
                                                 {"name", name},
                                                 {"session_token", session_token},
                                                 {"share_session", share_session},
                                                 {"take_shared_session", take_shared_session},
                                                 {"hash_version", hash_version},
                                                 {NULL, NULL}};
    trb_lua_define_type(L, TRB_LUA_ACCOUNT, account_methods);
    trb_lua_define_type(L, TRB_LUA_CONTAINER, container_methods);
    lua_pushcfunction(L, new_account);
    lua_setfield(L, -2, "account");
}
