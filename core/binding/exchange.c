#include "binding/exchange.h"

#include "binding/module.h"

trb_lua_exchange *trb_lua_check_exchange(lua_State *L, int index) {
    trb_lua_exchange *box = luaL_checkudata(L, index, TRB_LUA_EXCHANGE);
    luaL_argcheck(L, box->exchange, index, "the exchange is over");
    return box;
}

static void release(trb_lua_exchange *box) {
    trb_flight_abort(box->flight);
    trb_wire_reset(&box->wire);
    trb_initializer_free(box->initializer);
    trb_exchange_free(box->exchange);
    *box = (trb_lua_exchange){0};
}

static int finalize(lua_State *L) {
    release(luaL_checkudata(L, 1, TRB_LUA_EXCHANGE));
    return 0;
}

/* (account, request, retry policy, deadline) -> exchange */
static int new_exchange(lua_State *L) {
    trb_account *account = trb_lua_check_handle(L, 1, TRB_LUA_ACCOUNT)->account;
    luaL_checktype(L, 2, LUA_TTABLE);
    luaL_checktype(L, 3, LUA_TTABLE);
    trb_retry_policy policy = {
        .max_retries = (int)trb_lua_number_field(L, 3, "max_retries", 0),
        .max_throttle_retries = (int)trb_lua_number_field(L, 3, "max_throttle_retries", 0),
        .base_delay = trb_lua_number_field(L, 3, "base_delay", 0),
        .max_delay = trb_lua_number_field(L, 3, "max_delay", 0),
    };
    double deadline = luaL_checknumber(L, 4);
    lua_settop(L, 4);

    trb_error error;
    trb_lua_exchange *box = trb_lua_push_object(L, sizeof *box, TRB_LUA_EXCHANGE);
    box->account = account;
    box->exchange = trb_exchange_new(account, &policy, deadline);
    if ((box->exchange ? trb_lua_begin_request(L, 2, box, &error) : TRB_OUT_OF_MEMORY(&error)) !=
        TRB_OK) {
        release(box);
        return trb_lua_fail(L, &error);
    }
    trb_lua_free_scratch(L, 6);
    lua_settop(L, 5);
    return 1;
}

/* () -> action, seconds */
static int advance(lua_State *L) {
    static const char *const actions[] = {[TRB_SEND] = "send",
                                          [TRB_WAIT] = "wait",
                                          [TRB_AUTHORIZE] = "authorize",
                                          [TRB_FINISH] = "finish"};
    trb_lua_exchange *box = trb_lua_check_exchange(L, 1);
    trb_flight_abort(box->flight);
    box->request = NULL;
    trb_step step = box->initializer ? trb_initializer_advance(box->initializer, trb_clock_now())
                                     : trb_exchange_advance(box->exchange, trb_clock_now());
    lua_pushstring(L, actions[step.action]);
    lua_pushnumber(L, step.seconds);
    return 2;
}

/* (code, reason) */
static int interrupt(lua_State *L) {
    trb_lua_exchange *box = trb_lua_check_exchange(L, 1);
    trb_flight_abort(box->flight);
    trb_exchange_interrupt(box->exchange,
                           (trb_status)luaL_checkoption(L, 2, NULL, trb_status_names),
                           luaL_checkstring(L, 3));
    return 0;
}

static void set_details(lua_State *L, const trb_outcome *outcome) {
    if (outcome->status != 0) {
        trb_lua_set_integer(L, "status", outcome->status);
        trb_lua_set_integer(L, "substatus", outcome->substatus);
    }
    if (outcome->activity_id[0] != '\0')
        trb_lua_set_text(L, "activity_id", trb_text_of(outcome->activity_id));
    if (outcome->retry_after >= 0) trb_lua_set_number(L, "retry_after", outcome->retry_after);
    trb_lua_set_number(L, "request_charge", outcome->request_charge);
    trb_lua_set_integer(L, "attempts", outcome->attempts);
}

/* () -> what on_request is told */
static int report(lua_State *L) {
    const trb_outcome *outcome = trb_exchange_outcome(trb_lua_check_exchange(L, 1)->exchange);
    lua_createtable(L, 0, 8);
    set_details(L, outcome);
    trb_lua_set_text(L, "operation", trb_text_of(trb_operations[outcome->kind].name));
    trb_lua_set_number(L, "duration", outcome->duration);
    if (outcome->error.code != TRB_OK && !outcome->absent)
        trb_lua_set_text(L, "code", trb_text_of(trb_status_names[outcome->error.code]));
    return 1;
}

/* (request) -> its results; or a failure, whose first value is false for an absent item */
static int finish(lua_State *L) {
    trb_lua_exchange *box = trb_lua_check_exchange(L, 1);
    trb_outcome *outcome = trb_exchange_outcome(box->exchange);
    luaL_checktype(L, 2, LUA_TTABLE);
    box->account->totals.operations++;
    if (outcome->error.code == TRB_OK &&
        trb_lua_push_results(L, 2, box->exchange, &outcome->error) == TRB_OK) {
        release(box);
        return 2;
    }
    box->account->totals.failures += !outcome->absent;
    trb_lua_fail(L, &outcome->error);
    set_details(L, outcome);
    if (outcome->absent) {
        lua_pushboolean(L, false);
        lua_replace(L, -4);
    }
    release(box);
    return 3;
}

void trb_lua_open_exchange(lua_State *L) {
    static const luaL_Reg methods[] = {{"__gc", finalize},       {"advance", advance},
                                       {"interrupt", interrupt}, {"report", report},
                                       {"finish", finish},       {NULL, NULL}};
    trb_lua_define_type(L, TRB_LUA_EXCHANGE, methods);
    lua_pushcfunction(L, new_exchange);
    lua_setfield(L, -2, "exchange");
}
