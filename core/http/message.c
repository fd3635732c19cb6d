#include "http/message.h"

#include <stdio.h>

void trb_reply_reset(trb_reply *reply) {
    reply->state = TRB_REPLY_PENDING;
    reply->sent = false;
    reply->status = 0;
    reply->has_head = false;
    reply->header_bytes = 0;
    reply->problem[0] = '\0';
    trb_buffer_clear(&reply->headers);
    trb_buffer_clear(&reply->body);
}

void trb_reply_free(trb_reply *reply) {
    trb_buffer_free(&reply->headers);
    trb_buffer_free(&reply->body);
}

void trb_reply_fail(trb_reply *reply, trb_reply_state state, const char *problem) {
    if (reply->state != TRB_REPLY_PENDING) return;
    reply->state = state;
    (void)snprintf(reply->problem, sizeof reply->problem, "%s", problem);
}

void trb_reply_explain(const trb_reply *reply, const trb_request *request, trb_error *error) {
    static const struct {
        trb_status code;
        const char *reason;
    } meanings[] = {
        [TRB_REPLY_PENDING] = {TRB_UNAVAILABLE, "connection"},
        [TRB_REPLY_BROKEN] = {TRB_UNAVAILABLE, "connection"},
        [TRB_REPLY_TIMED_OUT] = {TRB_TIMEOUT, "connection"},
        [TRB_REPLY_OVERSIZED] = {TRB_TOO_LARGE, "reply"},
        [TRB_REPLY_UNTRUSTED] = {TRB_UNAVAILABLE, "certificate"},
        [TRB_REPLY_MISCONFIGURED] = {TRB_CONFIGURATION, "driver"},
    };
    trb_error_set(error, meanings[reply->state].code, "%s: %s%s", request->endpoint.origin,
                  reply->state == TRB_REPLY_UNTRUSTED ? "the server's certificate was rejected: "
                                                      : "",
                  reply->problem);
    error->reason = meanings[reply->state].reason;
}

static bool stop(trb_reply *reply, trb_reply_state state, const char *problem) {
    trb_reply_fail(reply, state, problem);
    return false;
}

static bool read_status_line(trb_reply *reply, trb_text line) {
    int64_t status;
    trb_text_cut(&line, ' ');
    if (!trb_text_to_natural(trb_text_cut(&line, ' '), &status) || status < 100 || status > 999)
        return stop(reply, TRB_REPLY_BROKEN, "the reply is not HTTP");
    reply->status = (int)status;
    reply->has_head = false;
    trb_buffer_clear(&reply->headers);
    return true;
}

bool trb_reply_add_head_line(trb_reply *reply, trb_text line) {
    reply->header_bytes += line.size;
    if (reply->header_bytes > TRB_MAX_REPLY_HEADER_BYTES)
        return stop(reply, TRB_REPLY_OVERSIZED, "the reply's headers are larger than 64 KiB");
    line = trb_text_trim(line);
    if (trb_text_starts_folded(line, TRB_TEXT("HTTP/"))) return read_status_line(reply, line);
    if (reply->status == 0) return stop(reply, TRB_REPLY_BROKEN, "the reply is not HTTP");
    if (line.size == 0) {
        reply->has_head = reply->status >= 200;
        return true;
    }
    trb_buffer_add(&reply->headers, line);
    trb_buffer_add_char(&reply->headers, '\n');
    return !reply->headers.failed || stop(reply, TRB_REPLY_BROKEN, "out of memory");
}

bool trb_reply_add_body(trb_reply *reply, trb_text bytes) {
    if (bytes.size > TRB_MAX_REPLY_BODY_BYTES - reply->body.size)
        return stop(reply, TRB_REPLY_OVERSIZED, "the reply's body is larger than 8 MiB");
    trb_spares_lend(reply->spares, &reply->body, SIZE_MAX);
    trb_buffer_add(&reply->body, bytes);
    return !reply->body.failed || stop(reply, TRB_REPLY_BROKEN, "out of memory");
}

bool trb_headers_next(trb_text *rest, trb_text *name, trb_text *value) {
    if (rest->size == 0) return false;
    trb_text line = trb_text_cut(rest, '\n');
    *name = trb_text_cut(&line, ':');
    *value = trb_text_trim(line);
    return true;
}
