/* A job on a change feed, as a Lua object. */
#include "binding/feed.h"

#include "binding/account.h"
#include "binding/json_types.h"
#include "binding/keys.h"
#include "binding/module.h"
#include "binding/partition_key.h"
#include "binding/query.h"
#include "feed/feed.h"

#define FEED "tributary.feed_job"

typedef struct {
    trb_feed *feed;
    trb_account *account; /* a reference, which keeps the container */
    const trb_container *container;
} feed_box;

static feed_box *check_box(lua_State *L) {
    feed_box *box = luaL_checkudata(L, 1, FEED);
    luaL_argcheck(L, box->feed, 1, "the feed's job is closed");
    return box;
}

static trb_feed_result *check_result(lua_State *L) {
    trb_feed_result *result = trb_feed_result_of(check_box(L)->feed);
    luaL_argcheck(L, result, 1, "the feed's job has not finished");
    return result;
}

static int close_feed(lua_State *L) {
    feed_box *box = luaL_checkudata(L, 1, FEED);
    trb_feed_free(box->feed);
    if (box->account) trb_account_release(box->account);
    *box = (feed_box){0};
    return 0;
}

/* (container, job, { partition_key, position, continues_pass, since, page_size }) -> the job */
static int new_feed(lua_State *L) {
    static const char *const jobs[] = {
        [TRB_FEED_MAP] = "map",   [TRB_FEED_START] = "start",     [TRB_FEED_PIN] = "pin",
        [TRB_FEED_READ] = "read", [TRB_FEED_MEASURE] = "measure", NULL};
    trb_error error;
    const trb_lua_handle *handle = trb_lua_check_handle(L, 1, TRB_LUA_CONTAINER);
    luaL_checktype(L, 3, LUA_TTABLE);
    lua_settop(L, 3);
    trb_feed_options options = {
        .job = (trb_feed_job)luaL_checkoption(L, 2, NULL, jobs),
        .container = handle->container,
        .position = trb_lua_text_field(L, 3, "position"),
        .continues_pass = trb_lua_flag_field(L, 3, "continues_pass"),
        .is_map_stale = trb_lua_flag_field(L, 3, "is_map_stale"),
        .page_size = (int64_t)trb_lua_number_field(L, 3, "page_size", 0),
    };
    lua_getfield(L, 3, "partition_key");
    options.may_be_prefix = lua_istable(L, 4);
    if (!lua_isnil(L, 4))
        TRB_LUA_TRY(trb_lua_encode_partition_key(L, 4, &options.partition_key, &error));
    lua_getfield(L, 3, "since");
    if (!lua_isnil(L, -1) && !trb_lua_to_integer(L, -1, &options.since)) options.since = -1;

    feed_box *box = trb_lua_push_object(L, sizeof *box, FEED);
    TRB_LUA_TRY(trb_feed_new(&options, &box->feed, &error));
    trb_account_retain(handle->account);
    box->account = handle->account;
    box->container = handle->container;
    trb_lua_free_all_scratch(L, 5);
    return 1;
}

/* () -> "ask" and how many requests, "wait" and the seconds, or "finish" */
static int advance(lua_State *L) {
    trb_error error;
    trb_query_step step;
    TRB_LUA_TRY(trb_feed_advance(check_box(L)->feed, &step, &error));
    return trb_lua_push_step(L, &step);
}

/* Lua counts requests from 1. */
static size_t check_number(lua_State *L, const trb_feed *feed, int64_t number) {
    if (!feed || number < 1 || !trb_feed_is_asking(feed, (size_t)number - 1))
        luaL_error(L, "the feed is not waiting for that request");
    return (size_t)number - 1;
}

/* (number, status, substatus) -> whether the job goes on */
static int recover(lua_State *L) {
    trb_feed *feed = check_box(L)->feed;
    size_t number = check_number(L, feed, luaL_checkinteger(L, 2));
    lua_pushboolean(L, trb_feed_recover(feed, number, (int)luaL_optinteger(L, 3, 0),
                                        (int)luaL_optinteger(L, 4, 0)));
    return 1;
}

/* () -> a list of { min, max } */
static int spans(lua_State *L) {
    check_result(L);
    const trb_range_map *map = &check_box(L)->container->ranges;
    trb_target range;
    lua_newtable(L);
    for (trb_span rest = TRB_ALL_KEYS; trb_range_map_cut(map, &rest, &range);) {
        lua_createtable(L, 0, 2);
        trb_lua_set_text(L, "min", trb_text_of(range.span.min.hex));
        trb_lua_set_text(L, "max", trb_text_of(range.span.max.hex));
        lua_rawseti(L, -2, (int)lua_rawlen(L, -2) + 1);
    }
    return 1;
}

/* () -> text */
static int position(lua_State *L) {
    trb_error error;
    check_result(L);
    trb_buffer *text = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_feed_write_position(check_box(L)->feed, text, &error));
    return trb_lua_return_buffer(L, text);
}

static int is_caught_up(lua_State *L) {
    lua_pushboolean(L, check_result(L)->is_caught_up);
    return 1;
}

static int lag(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)check_result(L)->lag);
    return 1;
}

static trb_status refuse_page(trb_error *error) {
    return TRB_FAIL(error, TRB_UNAVAILABLE, "the reply is not a page of changes");
}

static trb_status push_items(lua_State *L, trb_buffer *page, trb_error *error) {
    TRB_TRY(trb_lua_decode_rows(L, page, error));
    if (lua_istable(L, -1)) lua_getfield(L, -1, "Documents");
    return lua_istable(L, -1) ? TRB_OK : refuse_page(error);
}

/* () -> the items that were read. It uses the pages up. */
static int items(lua_State *L) {
    trb_error error;
    trb_feed_result *result = check_result(L);
    lua_settop(L, 1);
    lua_newtable(L);
    luaL_setmetatable(L, TRB_LUA_ARRAY);
    int count = 0;
    for (size_t i = 0; i < result->page_count; i++, lua_settop(L, 2)) {
        TRB_LUA_TRY(push_items(L, &result->pages[i], &error));
        for (int item = 1, last = (int)lua_rawlen(L, -1); item <= last; item++) {
            lua_rawgeti(L, -1, item);
            lua_rawseti(L, 2, ++count);
        }
    }
    return 1;
}

static trb_status push_snapshot(lua_State *L, const trb_changed_document *changed,
                                trb_error *error) {
    const trb_document *document = &changed->document;
    TRB_TRY(trb_lua_push_stored(L, document->version, &document->envelope, document->etag,
                                document->modified_at, error));
    trb_lua_set_text(L, "reducers_hash", document->reducers_hash);
    return TRB_OK;
}

/* Adds to the list on top of the stack. */
static trb_status add_snapshots(lua_State *L, trb_buffer *page, const trb_stream_key *filter,
                                trb_error *error) {
    trb_json_reader list = trb_json_open(trb_buffer_text(page));
    if (!trb_documents_open(&list)) return refuse_page(error);
    int rows = lua_gettop(L), count = (int)lua_rawlen(L, rows);
    for (trb_changed_document changed; trb_json_next_element(&list); lua_settop(L, rows)) {
        trb_status status = trb_document_read_changed(&list, page, filter, &changed, error);
        if (status == TRB_OK && !changed.document.found) continue;
        lua_createtable(L, 0, 4);
        if (status != TRB_OK || push_snapshot(L, &changed, error) != TRB_OK) trb_lua_fail(L, error);
        lua_setfield(L, rows + 1, "document");
        lua_settop(L, rows + 1);
        trb_lua_set_integer(L, "sequence", changed.sequence);
        if (changed.has_key) {
            trb_lua_push_snapshot_key(L, &changed.key);
            lua_setfield(L, -2, "key");
        }
        lua_rawseti(L, rows, ++count);
    }
    return list.problem ? refuse_page(error) : TRB_OK;
}

/* (filter) -> { key, sequence, document } for each that was read and passes it. In a document's
 * place there may be the failure to read it. It uses the pages up. */
static int snapshots(lua_State *L) {
    trb_error error;
    trb_feed_result *result = check_result(L);
    luaL_checktype(L, 2, LUA_TTABLE);
    trb_stream_key filter;
    for (int part = 0; part < TRB_KEY_PARTS; part++)
        filter.parts[part] = trb_lua_text_field(L, 2, trb_key_part_names[part]);
    lua_newtable(L);
    for (size_t i = 0; i < result->page_count; i++)
        TRB_LUA_TRY(add_snapshots(L, &result->pages[i], &filter, &error));
    return 1;
}

/* (container, position, min, max) -> text */
static int clip_feed(lua_State *L) {
    trb_error error;
    trb_span span;
    const trb_lua_handle *handle = trb_lua_check_handle(L, 1, TRB_LUA_CONTAINER);
    trb_text whole = trb_lua_check_text(L, 2);
    if (!trb_epk_read(trb_lua_check_text(L, 3), &span.min) ||
        !trb_epk_read(trb_lua_check_text(L, 4), &span.max))
        TRB_LUA_TRY(TRB_FAIL(&error, TRB_ARGUMENT, "a span's bounds are upper-case hex"));
    trb_buffer *text = trb_lua_push_scratch(L);
    TRB_LUA_TRY(trb_feed_clip(handle->container, whole, &span, text, &error));
    return trb_lua_return_buffer(L, text);
}

static trb_feed *feed_of(const trb_lua_request *request, size_t *number) {
    const feed_box *box = trb_lua_object_field(request->L, request->table, "engine", FEED);
    trb_feed *feed = box ? box->feed : NULL;
    *number = check_number(request->L, feed, trb_lua_request_integer(request, "number"));
    return feed;
}

trb_status trb_lua_write_feed_step(trb_lua_request *request) {
    size_t number;
    const trb_feed *feed = feed_of(request, &number);
    trb_feed_request(feed, number, &request->operation);
    return TRB_OK;
}

trb_status trb_lua_read_feed_step(trb_lua_request *request) {
    size_t number;
    trb_feed *feed = feed_of(request, &number);
    trb_text reply = trb_buffer_text(&trb_exchange_reply(request->exchange)->body);
    trb_feed_receive(feed, number, trb_exchange_response(request->exchange), reply);
    lua_pushboolean(request->L, false); /* a job is short, so no reply renews its timeout */
    return TRB_OK;
}

void trb_lua_open_feed(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"__gc", close_feed},           {"close", close_feed}, {"advance", advance},
        {"recover", recover},           {"spans", spans},      {"position", position},
        {"is_caught_up", is_caught_up}, {"lag", lag},          {"items", items},
        {"snapshots", snapshots},       {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"feed", new_feed}, {"clip_feed", clip_feed}, {NULL, NULL}};
    trb_lua_define_type(L, FEED, methods);
    luaL_setfuncs(L, functions, 0);
}
