#include "cosmos/request.h"

#include "cosmos/raw.h"

enum { ROOM_FOR_FRESH_HEADERS = 256 };

static void add_url(trb_buffer *url, const trb_endpoint *endpoint, const trb_prepared *prepared) {
    const trb_operation_traits *traits = &trb_operations[prepared->kind];
    trb_buffer_add_string(url, endpoint->origin);
    trb_buffer_add_char(url, '/');
    bool is_raw = trb_operation_is_raw(prepared->kind);
    trb_buffer_add_escaped(url, trb_buffer_text(is_raw ? &prepared->path : &prepared->link), "/");
    if (traits->on_feed) {
        if (prepared->link.size > 0) trb_buffer_add_char(url, '/');
        trb_buffer_add_string(url, trb_resource_type(traits->resource));
    }
    if (prepared->kind == TRB_READ_RANGES) trb_buffer_add_string(url, "/pkranges");
    trb_buffer_add_char(url, '\0');
}

static trb_text resource_type(const trb_prepared *prepared) {
    if (trb_operation_is_raw(prepared->kind))
        return trb_raw_resource_type(trb_buffer_text(&prepared->path));
    if (prepared->kind == TRB_READ_ACCOUNT) return TRB_TEXT("");
    if (prepared->kind == TRB_READ_RANGES) return TRB_TEXT("pkranges");
    return trb_text_of(trb_resource_type(trb_operations[prepared->kind].resource));
}

static bool carries_session(trb_operation_kind kind) {
    return kind == TRB_READ_ITEM || kind == TRB_QUERY || kind == TRB_READ_FEED ||
           trb_operation_is_batch(kind);
}

/* A caller's token is merged for this request alone: one from another container would otherwise
 * fail every later read. */
static void add_session(trb_buffer *headers, const trb_session *session, trb_text callers_token) {
    if (!session->ranges && callers_token.size == 0) return;
    trb_buffer_add_string(headers, "x-ms-session-token: ");
    size_t start = headers->size;
    trb_session_format(session, headers);
    if (callers_token.size > 0 && !headers->failed) {
        trb_session both = {0};
        trb_session_merge(&both, trb_text_after(trb_buffer_text(headers), start));
        trb_session_merge(&both, callers_token);
        headers->size = start;
        headers->failed = both.failed;
        trb_session_format(&both, headers);
        trb_session_clear(&both);
    }
    trb_buffer_add_char(headers, '\0');
}

trb_status trb_request_render(trb_request *request, const trb_prepared *prepared,
                              trb_credential *credential, const trb_session *session, int64_t now,
                              trb_error *error) {
    const trb_operation_traits *traits = &trb_operations[prepared->kind];
    request->method = traits->method ? traits->method : prepared->method;
    trb_buffer_clear(&request->url);
    add_url(&request->url, &request->endpoint, prepared);

    trb_signed_fields fields = {
        .method = trb_text_of(request->method),
        .resource_type = resource_type(prepared),
        .link = trb_buffer_text(&prepared->link),
        .date = trb_credential_date(credential, now),
    };
    trb_buffer *headers = &request->headers;
    trb_buffer_clear(headers);
    trb_buffer_reserve(headers, prepared->headers.size + ROOM_FOR_FRESH_HEADERS);
    trb_buffer_add(headers, trb_buffer_text(&prepared->headers));
    if (session && carries_session(prepared->kind))
        add_session(headers, session, trb_buffer_text(&prepared->session_token));
    trb_headers_add(headers, "x-ms-date", fields.date);
    trb_buffer_add_string(headers, "Authorization: ");
    trb_credential_authorize(credential, &fields, headers);
    trb_buffer_add_char(headers, '\0');

    TRB_TRY(trb_buffer_status(&request->url, error));
    return trb_buffer_status(headers, error);
}

void trb_request_free(trb_request *request) {
    trb_buffer_free(&request->url);
    trb_buffer_wipe(&request->headers);
}
