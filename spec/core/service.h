/* Calls side by side against a scripted service, under a clock that the test moves. */
#ifndef SPEC_SERVICE_H
#define SPEC_SERVICE_H

#include <math.h>
#include <stdio.h>

#include "cosmos/hedge.h"
#include "harness.h"

#define OK "HTTP/1.1 200 OK\r\netag: 1\r\n\r\n{}"
#define FAILING "HTTP/1.1 503 Unavailable\r\n\r\n"
#define NOT_HERE "HTTP/1.1 403 Forbidden\r\nx-ms-substatus: 3\r\n\r\n"
#define REGION(name) "{\"name\":\"" name "\",\"databaseAccountEndpoint\":\"https://" name ".test\"}"
#define READABLE REGION("west") "," REGION("east") "," REGION("north")
#define ACCOUNT(writer, more)                                                                      \
    "HTTP/1.1 200 OK\r\n\r\n{" more                                                                \
    "\"writableLocations\":[" REGION(writer) "],\"readableLocations\":[" READABLE "]}"
#define BY_PARTITION "\"enablePerPartitionFailoverBehavior\":true,"

enum { MOST_CALLS = 512 };
static const double TICK = 0.005;

typedef struct {
    trb_exchange *exchange;
    char key[16];
    const trb_request *request; /* under way */
    double sent_at;
    double ended_at; /* 0 until then */
} call;

/* Gives the reply's text, or NULL to refuse the connection. */
typedef const char *service(const call *asking);

static trb_account *account;
static trb_container *container;
static trb_retry_policy policy;
static call calls[MOST_CALLS];
static int call_count, requests;
static double now, latency;
static const char *silent_host; /* it takes requests, and answers none */
static int swallowed;

static inline void open_account(const char *endpoint, const char *preferred) {
    trb_error error;
    trb_text region = trb_text_of(preferred ? preferred : "");
    trb_account_options options = {.endpoint = trb_text_of(endpoint),
                                   .secret = TRB_TEXT("AAAA"),
                                   .preferred_regions = &region,
                                   .preferred_region_count = preferred != NULL};
    assert_ok(trb_account_new(&options, &account, &error));
    assert_ok(trb_account_container(account, TRB_TEXT("db"), TRB_TEXT("c"), &container, &error));
    policy = trb_default_retry_policy;
    now = TICK;
    latency = requests = swallowed = 0;
    silent_host = "";
}

static inline int close_account(void **state) {
    (void)state;
    while (call_count > 0) trb_exchange_free(calls[--call_count].exchange);
    trb_account_release(account);
    return 0;
}

static inline call *begin(trb_operation_kind kind, int key, double timeout) {
    trb_error error;
    assert_true(call_count < MOST_CALLS);
    call *made = &calls[call_count++];
    *made = (call){.exchange = trb_exchange_new(account, &policy, now + timeout)};
    (void)snprintf(made->key, sizeof made->key, "%d", key);
    trb_operation operation = {.kind = kind,
                               .container = container,
                               .item_id = TRB_TEXT("a"),
                               .partition_key = trb_text_of(made->key)};
    assert_ok(trb_exchange_begin(made->exchange, &operation, now, &error));
    return made;
}

static inline void serve(call *one, service *reply_to) {
    trb_reply *reply = trb_exchange_reply(one->exchange);
    double waited = now - one->sent_at;
    bool is_silent = strcmp(one->request->endpoint.host, silent_host) == 0;
    if (!is_silent && waited >= latency) {
        const char *text = reply_to(one);
        if (text) answer(one->exchange, text);
        else trb_reply_fail(reply, TRB_REPLY_BROKEN, "refused");
    } else if (waited >= fmin(one->request->patience, one->request->timeout)) {
        reply->sent = true;
        trb_reply_fail(reply, TRB_REPLY_TIMED_OUT, "silent");
    } else {
        return;
    }
    one->request = NULL;
}

static inline void step(call *one, service *reply_to) {
    trb_time time = {now, 1700000000};
    if (one->request) serve(one, reply_to);
    if (one->request || one->ended_at > 0) return;
    trb_action action = trb_exchange_advance(one->exchange, time).action;
    if (action == TRB_FINISH) one->ended_at = now;
    if (action == TRB_STAND_BY) trb_exchange_take_turn(one->exchange, false, now);
    if (action != TRB_SEND) return;
    one->request = trb_exchange_request(one->exchange, time);
    one->sent_at = now;
    requests++;
    swallowed += one->request && strcmp(one->request->endpoint.host, silent_host) == 0;
}

static inline void play(double seconds, service *reply_to) {
    for (int tick = 0; tick < seconds / TICK; tick++) {
        for (int i = 0; i < call_count; i++) step(&calls[i], reply_to);
        now += TICK;
    }
}

static inline const trb_outcome *ended(const call *one, trb_status code) {
    assert_true(one->ended_at > 0);
    assert_int_equal(trb_exchange_outcome(one->exchange)->error.code, code);
    return trb_exchange_outcome(one->exchange);
}

static inline bool is_at(const call *asking, const char *host) {
    return asking->request && strcmp(asking->request->endpoint.host, host) == 0;
}

static inline bool asks_for_account(const call *asking) {
    return !strstr(asking->request->url.data, "/dbs");
}

static inline const char *healthy(const call *asking) {
    return asks_for_account(asking) ? ACCOUNT("west", "") : OK;
}

#define WITH_ACCOUNT(test) cmocka_unit_test_teardown(test, close_account)

#endif
