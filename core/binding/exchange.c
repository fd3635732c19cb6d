/* An exchange as a Lua object. */
#include "binding/account.h"
#include "binding/attempt.h"
#include "binding/bulk.h"
#include "binding/headers.h"
#include "binding/module.h"
#include "binding/request.h"
#include "cosmos/hedge.h"

#define EXCHANGE "tributary.exchange"

typedef struct {
    trb_lua_attempt attempt;
    trb_exchange *exchange;
    trb_account *account;
    trb_initializer *initializer; /* optional */
    const trb_lua_row *row;
    int pinned; /* or 0 */
    bool writes;
} exchange_box;

static exchange_box *check_exchange(lua_State *L) {
    exchange_box *box = luaL_checkudata(L, 1, EXCHANGE);
    luaL_argcheck(L, box->exchange, 1, "the exchange is over");
    return box;
}

static void release(lua_State *L, exchange_box *box) {
    trb_lua_close_attempt(&box->attempt);
    trb_initializer_free(box->initializer);
    trb_exchange_free(box->exchange);
    if (box->pinned) luaL_unref(L, LUA_REGISTRYINDEX, box->pinned);
    *box = (exchange_box){0};
}

static int finalize(lua_State *L) {
    release(L, luaL_checkudata(L, 1, EXCHANGE));
    return 0;
}

static const trb_request *make_request(trb_lua_attempt *attempt) {
    return trb_exchange_request(((exchange_box *)attempt)->exchange, trb_clock_now());
}

static const trb_lua_row *find_row(lua_State *L, int table) {
    static const trb_lua_row *const lists[] = {trb_lua_snapshot_rows, trb_lua_item_rows,
                                               trb_lua_layout_rows, trb_lua_raw_rows};
    const char *name = trb_lua_text_field(L, table, "kind").data;
    for (size_t i = 0; name && i < TRB_COUNT(lists); i++)
        for (const trb_lua_row *row = lists[i]; row->name; row++)
            if (strcmp(row->name, name) == 0) return row;
    luaL_argerror(L, table, "unknown kind of request");
    return NULL;
}

static trb_status begin(lua_State *L, int table, exchange_box *box, trb_error *error) {
    const trb_lua_handle *handle = trb_lua_object_field(L, table, "container", TRB_LUA_CONTAINER);
    luaL_argcheck(L, !handle || handle->account == box->account, table,
                  "container of another account");
    trb_lua_request request = {L,
                               table,
                               box->exchange,
                               .initializer = &box->initializer,
                               .pinned = &box->pinned,
                               .error = error};
    request.operation = (trb_operation){
        .kind = box->row->kind,
        .container = handle ? handle->container : NULL,
    };
    request.writes = trb_operations[box->row->kind].effect != TRB_READS;
    if (!request.writes) {
        request.operation.if_none_match = trb_lua_text_field(L, table, "if_none_match");
        request.operation.session_token = trb_lua_text_field(L, table, "session_token");
        request.operation.never_hedge = trb_lua_flag_field(L, table, "never_hedge");
    } else {
        request.operation.if_match = trb_lua_text_field(L, table, "if_match");
        request.operation.never_resend = trb_lua_flag_field(L, table, "never_resend");
    }
    int headers = trb_lua_push_request_field(&request, "headers");
    if (headers)
        TRB_TRY(trb_lua_header_lines(L, headers, trb_operation_is_raw(box->row->kind),
                                     &request.operation.headers, error));
    if (box->row->write) TRB_TRY(box->row->write(&request));
    box->writes = request.writes;
    if (box->initializer) return TRB_OK;
    return trb_exchange_begin(box->exchange, &request.operation, trb_clock_monotonic(), error);
}

static trb_retry_policy read_policy(lua_State *L, int index) {
    const trb_retry_policy *usual = &trb_default_retry_policy;
    luaL_checktype(L, index, LUA_TTABLE);
    return (trb_retry_policy){
        .max_retries = (int)trb_lua_number_field(L, index, "max_retries", usual->max_retries),
        .max_throttle_retries = (int)trb_lua_number_field(L, index, "max_throttle_retries",
                                                          usual->max_throttle_retries),
        .base_delay = trb_lua_number_field(L, index, "base_delay", usual->base_delay),
        .max_delay = trb_lua_number_field(L, index, "max_delay", usual->max_delay),
    };
}

/* (account, request, retry policy, deadline) -> exchange */
static int new_exchange(lua_State *L) {
    trb_account *account = trb_lua_check_handle(L, 1, TRB_LUA_ACCOUNT)->account;
    luaL_checktype(L, 2, LUA_TTABLE);
    trb_retry_policy policy = read_policy(L, 3);
    double deadline = luaL_checknumber(L, 4);
    lua_settop(L, 4);

    trb_error error;
    exchange_box *box = trb_lua_push_object(L, sizeof *box, EXCHANGE);
    box->row = find_row(L, 2);
    box->account = account;
    box->exchange = trb_exchange_new(account, &policy, deadline);
    if ((box->exchange ? begin(L, 2, box, &error) : TRB_OUT_OF_MEMORY(&error)) != TRB_OK) {
        release(L, box);
        return trb_lua_fail(L, &error);
    }
    box->attempt.make = make_request;
    box->attempt.reply = trb_exchange_reply(box->exchange);
    trb_lua_free_all_scratch(L, 6);
    lua_settop(L, 5);
    return 1;
}

/* () -> whether it can change anything in the account */
static int writes(lua_State *L) {
    lua_pushboolean(L, check_exchange(L)->writes);
    return 1;
}

/* () -> action, and the seconds to wait or the line to queue in */
static int advance(lua_State *L) {
    static const char *const actions[] = {
        [TRB_SEND] = "send",         [TRB_LOOK_UP] = "look_up", [TRB_QUEUE] = "queue",
        [TRB_STAND_BY] = "stand_by", [TRB_WAIT] = "wait",       [TRB_AUTHORIZE] = "authorize",
        [TRB_FINISH] = "finish"};
    exchange_box *box = check_exchange(L);
    trb_lua_close_attempt(&box->attempt);
    trb_step step = box->initializer ? trb_initializer_advance(box->initializer, trb_clock_now())
                                     : trb_exchange_advance(box->exchange, trb_clock_now());
    lua_pushstring(L, actions[step.action]);
    bool has_line = step.action == TRB_QUEUE || step.action == TRB_STAND_BY;
    lua_pushnumber(L, has_line ? step.line : step.seconds);
    return 2;
}

/* (alone) -> seconds */
static int take_turn(lua_State *L) {
    lua_pushnumber(L, trb_exchange_take_turn(check_exchange(L)->exchange, lua_toboolean(L, 2),
                                             trb_clock_monotonic()));
    return 1;
}

/* (code, words) */
static int interrupt(lua_State *L) {
    exchange_box *box = check_exchange(L);
    trb_error why;
    trb_error_set(&why, (trb_status)luaL_checkoption(L, 2, NULL, trb_status_names), "%s",
                  luaL_checkstring(L, 3));
    if (why.code == TRB_UNAUTHORIZED || why.code == TRB_UNAVAILABLE ||
        why.code == TRB_CONFIGURATION)
        why.reason = "sign_in";
    trb_lua_close_attempt(&box->attempt);
    trb_exchange_interrupt(box->exchange, &why);
    return 0;
}

/* () -> what on_request is told */
static int report(lua_State *L) {
    trb_exchange *exchange = check_exchange(L)->exchange;
    const trb_outcome *outcome = trb_exchange_outcome(exchange);
    const char *origin = trb_exchange_origin(exchange);
    lua_createtable(L, 0, 16);
    if (*origin) trb_lua_set_text(L, "endpoint", trb_text_of(origin));
    trb_lua_set_details(L, outcome);
    trb_lua_set_text(L, "operation", trb_text_of(trb_operations[outcome->kind].name));
    trb_lua_set_number(L, "duration", outcome->duration);
    return 1;
}

static bool push_result(lua_State *L, const exchange_box *box, trb_outcome *outcome) {
    trb_lua_request request = {
        L, 2, box->exchange, {.kind = outcome->kind}, .error = &outcome->error};
    if (outcome->error.code == TRB_OK) return box->row->read(&request) == TRB_OK;
    if (box->row->kind == TRB_BULK) trb_lua_read_failed_bulk(&request);
    if (!outcome->absent || !box->row->absent) return false;
    box->row->absent(L);
    return true;
}

/* (request) -> its result */
static int finish(lua_State *L) {
    exchange_box *box = check_exchange(L);
    trb_outcome *outcome = trb_exchange_outcome(box->exchange);
    luaL_checktype(L, 2, LUA_TTABLE);
    box->account->totals.operations++;
    if (outcome->maybe_applied) {
        lua_pushboolean(L, true);
        lua_setfield(L, 2, "maybe_applied");
    }
    int results = 1;
    if (!push_result(L, box, outcome)) {
        box->account->totals.failures += !outcome->absent;
        results = trb_lua_fail_with_details(L, outcome);
    }
    release(L, box);
    return results;
}

static int can_hedge(lua_State *L) {
    lua_pushboolean(L, trb_hedge_is_possible(check_exchange(L)->exchange, trb_clock_monotonic()));
    return 1;
}

/* () -> how many hedges it could have now */
static int count_hedges(lua_State *L) {
    const trb_exchange *exchange = check_exchange(L)->exchange;
    lua_pushinteger(L, (lua_Integer)trb_hedge_count(exchange, trb_clock_monotonic()));
    return 1;
}

static exchange_box *check_other(lua_State *L) {
    exchange_box *other = luaL_checkudata(L, 2, EXCHANGE);
    luaL_argcheck(L, other->exchange && other != check_exchange(L), 2,
                  "another open exchange expected");
    return other;
}

/* (the slow read, number) -> whether there is a region for it */
static int become_hedge(lua_State *L) {
    const trb_exchange *read = check_other(L)->exchange;
    size_t number = (size_t)luaL_checkinteger(L, 3);
    lua_pushboolean(
        L, trb_hedge_begin(check_exchange(L)->exchange, read, number, trb_clock_monotonic()));
    return 1;
}

static int is_final(lua_State *L) {
    lua_pushboolean(L, trb_hedge_is_final(check_exchange(L)->exchange));
    return 1;
}

/* (another exchange, which is over afterwards) */
static int absorb(lua_State *L) {
    exchange_box *loser = check_other(L);
    trb_hedge_absorb(check_exchange(L)->exchange, loser->exchange, trb_clock_monotonic());
    release(L, loser);
    return 0;
}

void trb_lua_open_exchange(lua_State *L) {
    static const luaL_Reg methods[] = {{"__gc", finalize},
                                       {"writes", writes},
                                       {"advance", advance},
                                       {"take_turn", take_turn},
                                       {"interrupt", interrupt},
                                       {"report", report},
                                       {"finish", finish},
                                       {"can_hedge", can_hedge},
                                       {"count_hedges", count_hedges},
                                       {"become_hedge", become_hedge},
                                       {"is_final", is_final},
                                       {"absorb", absorb},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"exchange", new_exchange}, {NULL, NULL}};
    trb_lua_define_attempt_type(L, EXCHANGE, methods);
    luaL_setfuncs(L, functions, 0);
}
