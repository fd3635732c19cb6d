#include "cosmos/response.h"

#include <math.h>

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
        else if (trb_text_equal_folded(name, TRB_TEXT("x-ms-content-path")))
            response->container_rid = value;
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
    /* A raw request's answer may be empty, or any JSON value, as a stored procedure's is. */
    if (trb_operation_is_raw(kind) && response->status < 300 &&
        (response->status == 204 || response->activity_id.data || response->etag.data))
        return false;
    if (body.size > 0 && !looks_like_json(body)) return true;
    if (response->status >= 300 || kind == TRB_DELETE_ITEM) return false;
    bool stores_item = trb_operation_is_on_items(kind) &&
                       trb_operations[kind].effect != TRB_READS && !trb_operation_is_batch(kind);
    return stores_item ? !response->etag.data : body.size == 0;
}

static trb_verdict judge_not_found(const trb_response *response, trb_operation_kind kind) {
    if (response->substatus == TRB_SESSION_NOT_REACHED) return TRB_LAGGING;
    if (response->substatus == TRB_CONTAINER_BEING_CREATED) return TRB_CONTENDED;
    if (response->foreign && response->substatus == 0) return TRB_NO_VERDICT;
    if ((response->position > 0 || trb_operation_is_raw(kind)) && response->substatus == 0)
        return TRB_REFUSED;
    bool names_item = trb_operation_is_on_items(kind) && !trb_operations[kind].on_feed;
    return names_item && response->substatus == 0 ? TRB_ABSENT : TRB_NO_PARENT;
}

static trb_verdict judge(const trb_response *response, trb_operation_kind kind) {
    switch (response->status) {
    case 401: return TRB_BAD_TOKEN;
    case 403:
        if (response->substatus == TRB_NOT_THE_WRITE_REGION ||
            response->substatus == TRB_REGION_GONE)
            return TRB_MOVED;
        return response->substatus == TRB_TOKEN_EXPIRED ? TRB_BAD_TOKEN : TRB_REFUSED;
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

/* A batch that was rolled back is judged as its one failed operation would be. */
static void blame_operation(trb_response *response, const trb_reply *reply) {
    trb_batch_result culprit;
    response->position = trb_batch_find_culprit(trb_buffer_text(&reply->body), &culprit);
    if (response->position == 0) return;
    response->status = culprit.status;
    response->substatus = culprit.substatus;
    if (culprit.retry_after >= 0) response->retry_after = culprit.retry_after;
}

void trb_response_of_result(trb_response *response, const trb_batch_result *result) {
    /* Any position makes a 404 mean the item, and not the container. */
    *response = (trb_response){.status = result->status,
                               .substatus = result->substatus,
                               .position = 1,
                               .request_charge = read_decimal(result->request_charge, 0),
                               .retry_after = result->retry_after};
    if (trb_range_is_gone(result->status, result->substatus)) response->verdict = TRB_REFUSED;
    else response->verdict = result->status < 200 ? TRB_NO_VERDICT : judge(response, TRB_BULK);
}

/* The results outrank the reply's own status, since some may have been applied under any. If
 * throttling put off every operation, the request is judged as a 429. */
static void judge_bulk(trb_response *response, const trb_reply *reply, size_t count) {
    size_t seen = 0;
    trb_batch_result result;
    trb_json_reader list = trb_batch_results(trb_buffer_text(&reply->body));
    for (; trb_batch_take_result(&list, &result); seen++) {
        response->put_off += trb_batch_was_put_off(result.status);
        response->is_throttled |= result.status == 429;
        response->retry_after = fmax(response->retry_after, result.retry_after);
    }
    if (seen == 0 && response->status >= 300) return;
    if (seen != count || !trb_json_close(&list)) {
        response->verdict = TRB_NO_VERDICT;
        response->foreign = true;
    } else if (response->is_throttled && response->put_off == count) {
        response->verdict = TRB_BUSY;
        response->status = 429;
    } else {
        response->verdict = TRB_DONE;
    }
}

void trb_response_read(trb_response *response, const trb_reply *reply, const trb_prepared *asked) {
    *response = (trb_response){.retry_after = -1};
    if (reply->state == TRB_REPLY_COMPLETE) {
        response->status = reply->status;
        read_headers(response, reply);
        response->foreign = is_foreign(response, reply, asked->kind);
        if (asked->kind == TRB_EXECUTE_BATCH) blame_operation(response, reply);
        bool is_current = response->status == 304 && asked->is_conditional_read;
        response->verdict = is_current ? TRB_DONE : judge(response, asked->kind);
        if (asked->has_target && trb_range_is_gone(response->status, response->substatus))
            response->verdict = TRB_REFUSED;
        if (asked->kind == TRB_BULK) judge_bulk(response, reply, asked->count);
    } else if (reply->sent) {
        response->verdict = TRB_NO_VERDICT;
    } else {
        bool lasting =
            reply->state == TRB_REPLY_UNTRUSTED || reply->state == TRB_REPLY_MISCONFIGURED;
        response->verdict = lasting ? TRB_REFUSED : TRB_UNREACHED;
    }
}
