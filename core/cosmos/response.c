#include "cosmos/response.h"

#include <stdio.h>

#include "json/tree.h"

enum {
    NOT_THE_WRITE_REGION = 3,
    SESSION_NOT_REACHED = 1002,
    CONTAINER_BEING_CREATED = 1013,
    PARTITION_FULL = 1014,
    TOKEN_EXPIRED = 5006,
    NOT_ALLOWED_BY_ROLE = 5300,
};

enum { MAX_ERROR_BODY_BYTES = 64 * 1024, MAX_DETAIL_BYTES = 500 };

/* A plain decimal such as "2.86", read without the locale; or `otherwise`. */
static double read_decimal(trb_text text, double otherwise) {
    int64_t whole;
    if (!trb_text_to_natural(trb_text_cut(&text, '.'), &whole)) return otherwise;
    double scaled = (double)whole;
    double scale = 1;
    for (size_t i = 0; i < text.size && i < 6 && trb_is_digit(text.data[i]); i++) {
        scaled = scaled * 10 + (text.data[i] - '0');
        scale *= 10;
    }
    return scaled / scale;
}

static void read_headers(trb_response *response, const trb_reply *reply) {
    trb_text name, value;
    int64_t number;
    for (trb_text rest = trb_buffer_text(&reply->headers);
         trb_headers_next(&rest, &name, &value);) {
        if (value.size == 0) continue;
        if (trb_text_equal_folded(name, TRB_TEXT("etag"))) response->etag = value;
        else if (trb_text_equal_folded(name, TRB_TEXT("date"))) response->date = value;
        else if (trb_text_equal_folded(name, TRB_TEXT("x-ms-continuation")))
            response->continuation = value;
        else if (trb_text_equal_folded(name, TRB_TEXT("x-ms-session-token")))
            response->session_token = value;
        else if (trb_text_equal_folded(name, TRB_TEXT("x-ms-activity-id")))
            response->activity_id = value;
        else if (trb_text_equal_folded(name, TRB_TEXT("x-ms-request-charge")))
            response->request_charge = read_decimal(value, 0);
        else if (trb_text_equal_folded(name, TRB_TEXT("x-ms-retry-after-ms")))
            response->retry_after = read_decimal(value, -1) / 1000;
        else if (trb_text_equal_folded(name, TRB_TEXT("x-ms-substatus")) &&
                 trb_text_to_natural(value, &number) && number <= INT32_MAX)
            response->substatus = (int)number;
    }
}

static bool looks_like_json(trb_text body) {
    if (body.size < 2) return false;
    char first = body.data[0];
    char last = body.data[body.size - 1];
    return (first == '{' && last == '}') || (first == '[' && last == ']');
}

/* A proxy's 200 must not pass for a stored write, nor its 404 for an absent item. */
static bool is_foreign(const trb_response *response, const trb_reply *reply,
                       trb_operation_kind kind) {
    trb_text body = trb_text_trim(trb_buffer_text(&reply->body));
    if (body.size > 0 && !looks_like_json(body)) return true;
    if (response->status >= 300 || kind == TRB_DELETE_ITEM) return false;
    bool stores_item = trb_operation_is_on_items(kind) &&
                       trb_operations[kind].effect != TRB_READS && kind != TRB_DELETE_BATCH;
    return stores_item ? !response->etag.data : body.size == 0;
}

static trb_verdict judge_not_found(const trb_response *response, trb_operation_kind kind) {
    if (response->substatus == SESSION_NOT_REACHED) return TRB_LAGGING;
    if (response->substatus == CONTAINER_BEING_CREATED) return TRB_CONTENDED;
    if (response->foreign && response->substatus == 0) return TRB_NO_VERDICT;
    bool names_item = trb_operation_is_on_items(kind) && !trb_operations[kind].on_feed;
    return names_item && response->substatus == 0 ? TRB_ABSENT : TRB_NO_PARENT;
}

static trb_verdict judge(const trb_response *response, trb_operation_kind kind) {
    switch (response->status) {
    case 401: return TRB_BAD_TOKEN;
    case 403:
        if (response->substatus == NOT_THE_WRITE_REGION ||
            response->substatus == TRB_SUBSTATUS_REGION_GONE)
            return TRB_MOVED;
        return response->substatus == TOKEN_EXPIRED ? TRB_BAD_TOKEN : TRB_REFUSED;
    case 404: return judge_not_found(response, kind);
    case 408:
    case 410: return TRB_NO_VERDICT;
    case 429: return TRB_BUSY;
    case 449: return TRB_CONTENDED;
    default:
        if (response->status < 300) return response->foreign ? TRB_NO_VERDICT : TRB_DONE;
        return response->status < 500 ? TRB_REFUSED : TRB_NO_VERDICT;
    }
}

void trb_response_read(trb_response *response, const trb_reply *reply, trb_operation_kind kind) {
    *response = (trb_response){.retry_after = -1};
    if (reply->state == TRB_REPLY_COMPLETE) {
        response->status = reply->status;
        read_headers(response, reply);
        response->foreign = is_foreign(response, reply, kind);
        response->verdict = judge(response, kind);
    } else if (reply->sent) {
        response->verdict = TRB_NO_VERDICT;
    } else {
        bool lasting =
            reply->state == TRB_REPLY_UNTRUSTED || reply->state == TRB_REPLY_MISCONFIGURED;
        response->verdict = lasting ? TRB_REFUSED : TRB_UNREACHED;
    }
}

typedef struct {
    trb_status code;
    const char *meaning;
} reading;

static reading read_forbidden(const trb_response *response, trb_text body) {
    if (trb_text_find_folded(body, TRB_TEXT("not valid at the current time")))
        return (reading){TRB_FORBIDDEN, "the request's date was refused: this machine's clock is "
                                        "wrong, or a resource token has expired"};
    if (response->verdict == TRB_MOVED)
        return (reading){TRB_FORBIDDEN, "this region does not serve the request; with "
                                        "preferred_regions the client follows a move"};
    if (response->substatus == NOT_ALLOWED_BY_ROLE)
        return (reading){
            TRB_FORBIDDEN,
            "this identity may not create databases or containers: create them beforehand"};
    if (response->substatus == PARTITION_FULL)
        return (reading){TRB_FORBIDDEN, "the logical partition is full"};
    return (reading){TRB_FORBIDDEN, "access was denied"};
}

static reading read_status(const trb_response *response, trb_text body) {
    if (response->verdict == TRB_ABSENT) return (reading){TRB_NOT_FOUND, "the item does not exist"};
    if (response->verdict == TRB_NO_PARENT)
        return (reading){TRB_NOT_FOUND, "the database or container does not exist"};
    if (response->verdict == TRB_LAGGING)
        return (reading){TRB_UNAVAILABLE, "no replica has reached the session token, which may be "
                                          "from another or a recreated container"};
    if (response->verdict == TRB_CONTENDED)
        return (reading){TRB_UNAVAILABLE, "the resource is busy with another change"};
    switch (response->status) {
    case 401: return (reading){TRB_UNAUTHORIZED, "the account key or token was not accepted"};
    case 403: return read_forbidden(response, body);
    case 408: return (reading){TRB_TIMEOUT, "the service timed out"};
    case 409: return (reading){TRB_CONFLICT, "it already exists"};
    case 412:
        return (reading){TRB_PRECONDITION_FAILED, "the etag is stale, or the condition is not met"};
    case 413: return (reading){TRB_TOO_LARGE, "the request is too large"};
    case 429:
        return (reading){TRB_THROTTLED, "the request rate is above the provisioned throughput"};
    default:
        if (response->verdict == TRB_REFUSED && response->status >= 400)
            return (reading){TRB_BAD_REQUEST, "the request was refused"};
        if (response->foreign)
            return (reading){
                TRB_UNAVAILABLE,
                "the reply is not Cosmos DB's whole JSON: it was cut short, or is a proxy's page"};
        return (reading){TRB_UNAVAILABLE, "the service failed"};
    }
}

static void explain_failed_transfer(const trb_reply *reply, const trb_request *request,
                                    trb_error *error) {
    trb_status code = reply->state == TRB_REPLY_TIMED_OUT       ? TRB_TIMEOUT
                      : reply->state == TRB_REPLY_OVERSIZED     ? TRB_TOO_LARGE
                      : reply->state == TRB_REPLY_MISCONFIGURED ? TRB_CONFIGURATION
                                                                : TRB_UNAVAILABLE;
    trb_error_set(error, code, "%s: %s%s", request->endpoint.origin,
                  reply->state == TRB_REPLY_UNTRUSTED ? "the server's certificate was rejected: "
                                                      : "",
                  reply->problem);
}

void trb_response_explain(const trb_response *response, const trb_reply *reply,
                          const trb_request *request, trb_error *error) {
    if (reply->state != TRB_REPLY_COMPLETE) {
        explain_failed_transfer(reply, request, error);
        return;
    }
    trb_text body =
        reply->body.size <= MAX_ERROR_BODY_BYTES ? trb_buffer_text(&reply->body) : TRB_TEXT("");
    reading read = read_status(response, body);

    json_object *tree = NULL;
    if (!response->foreign && response->verdict != TRB_ABSENT)
        (void)trb_json_tree_parse(body, &tree, error);
    trb_text detail = trb_json_tree_text(trb_json_tree_member(tree, "message"));
    if (response->foreign && response->status >= 400)
        detail = TRB_TEXT("the body is not JSON, so a proxy may have sent it");
    char substatus[16] = "";
    if (response->substatus != 0)
        (void)snprintf(substatus, sizeof substatus, "/%d", response->substatus);
    trb_error_set(error, read.code, "%s (HTTP %d%s, %s %.200s)%s%.*s", read.meaning,
                  response->status, substatus, request->method, request->url.data,
                  detail.size > 0 ? ": " : "", MAX_DETAIL_BYTES,
                  detail.size > 0 ? detail.data : "");
    json_object_put(tree);
}
