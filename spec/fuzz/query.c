/* The first line is the bytes inside a continuation, or is empty; the second is the SQL. Each
 * further line is the next reply: a plan, ranges or a page. One that starts with '+' has a token,
 * "=" is a 304, and "!" a range that has gone. Every request's body is JSON, and so are the rows.
 */
#include "fuzz.h"
#include "query/query_state.h"
#include "support/utf8.h"
#include "json/lookup.h"
#include "json/writer.h"

static void answer(trb_query *query, size_t number, trb_text reply) {
    trb_operation operation = {0};
    trb_buffer body = {0};
    trb_query_request(query, number, &operation, &body);
    REQUIRE(body.size == 0 || trb_json_is_valid(trb_buffer_text(&body)));
    trb_buffer_free(&body);
    trb_response response = {.status = 200, .etag = TRB_TEXT("1")};
    if (trb_text_equal(reply, TRB_TEXT("="))) response.status = 304;
    if (reply.size > 0 && reply.data[0] == '+') {
        response.continuation = TRB_TEXT("token");
        reply = trb_text_after(reply, 1);
    }
    if (trb_text_equal(reply, TRB_TEXT("!"))) trb_query_recover(query, number, 410, TRB_RANGE_GONE);
    else trb_query_receive(query, number, &response, reply);
}

static void run(trb_query *query, trb_text replies) {
    trb_error error;
    trb_query_step step;
    trb_buffer text = {0};
    while (trb_query_advance(query, &step, &error) == TRB_OK && step.action != TRB_QUERY_FINISH &&
           (replies.data || step.count == 0)) {
        for (size_t i = 0; i < step.count; i++)
            answer(query, i, replies.data ? trb_text_cut(&replies, '\n') : TRB_TEXT("!"));
        if (step.action != TRB_QUERY_DELIVER) continue;
        /* A value that is 128 levels deep by itself is one too many in a list. */
        trb_json_reader rows = trb_json_open(trb_buffer_text(step.rows));
        trb_json_skip(&rows, trb_json_read(&rows));
        REQUIRE(trb_json_close(&rows) || rows.depth > TRB_JSON_MAX_DEPTH);
        (void)trb_query_continuation(query, &text, &error);
    }
    trb_buffer_free(&text);
}

FUZZ_TARGET {
    trb_text position = trb_text_cut(&input, '\n');
    trb_text sql = input.data ? trb_text_cut(&input, '\n') : TRB_NO_TEXT;
    if (!input.data || !trb_utf8_is_valid(sql)) return;
    trb_error error;
    trb_query *query = NULL;
    trb_buffer body = {0}, sealed = {0};
    trb_buffer_add_string(&body, "{\"parameters\":[{}],\"query\":");
    trb_json_add_string(&body, sql);
    trb_buffer_add_char(&body, '}');
    trb_query_options options = {.body = trb_buffer_text(&body), .page_size = 2};
    REQUIRE(trb_container_new(TRB_TEXT("d"), TRB_TEXT("c"), &options.container, &error) == TRB_OK);
    REQUIRE(trb_query_new(&options, &query, &error) == TRB_OK);
    if (position.size > 0) {
        REQUIRE(trb_seal(position, &query->identity, &sealed, &error) == TRB_OK);
        options.continuation = trb_buffer_text(&sealed);
        trb_query_free(query);
        query = NULL;
        (void)trb_query_new(&options, &query, &error);
    }
    if (query) run(query, input);
    trb_query_free(query);
    trb_container_free(options.container);
    trb_buffer_free(&body);
    trb_buffer_free(&sealed);
}
