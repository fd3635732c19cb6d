/* The first byte chooses the job, and the rest of its line is the bytes inside a position. Each
 * further line is the next reply: ranges or a page. "=" is a 304, and "!" a range that has gone.
 * The rows are JSON, any of which can be tried as a snapshot, and the position that follows reads
 * back. */
#include "feed/feed_state.h"
#include "fuzz.h"

static void answer(trb_feed *feed, size_t number, trb_text reply) {
    trb_operation operation = {0};
    trb_feed_request(feed, number, &operation);
    REQUIRE(operation.kind != TRB_READ_FEED ||
            (operation.target->range_id[0] && operation.page_size > 0));
    trb_response response = {
        .status = trb_text_equal(reply, TRB_TEXT("=")) ? 304 : 200,
        .etag = TRB_TEXT("\"7\""),
        .session_token = reply.size % 2 ? TRB_TEXT("0:-1#7") : TRB_TEXT("0:-1#9223372036854775807"),
    };
    if (trb_text_equal(reply, TRB_TEXT("!"))) trb_feed_recover(feed, number, 410, TRB_RANGE_GONE);
    else trb_feed_receive(feed, number, &response, reply);
}

static void read_snapshots(trb_buffer *page) {
    trb_error error;
    trb_json_reader list = trb_json_open(trb_buffer_text(page));
    if (!trb_documents_open(&list)) return;
    for (trb_changed_document changed; trb_json_next_element(&list);) {
        (void)trb_document_read_changed(&list, page, &(trb_stream_key){0}, &changed, &error);
        REQUIRE(!changed.has_key || trb_stream_key_check(&changed.key.stream, &error) == TRB_OK);
    }
}

static void check_result(trb_feed *feed, trb_feed_result *result) {
    trb_error error;
    trb_buffer text = {0};
    trb_feed_position position = {0};
    REQUIRE(trb_feed_write_position(feed, &text, &error) == TRB_OK);
    REQUIRE(trb_feed_position_read(trb_buffer_text(&text), &feed->identity, &position, &error) ==
            TRB_OK);
    trb_feed_position_free(&position);
    trb_buffer_free(&text);

    REQUIRE(result->lag >= 0);
    for (size_t i = 0; i < result->page_count; i++) read_snapshots(&result->pages[i]);
}

static void run(trb_feed *feed, trb_text replies) {
    trb_error error;
    trb_query_step step;
    while (trb_feed_advance(feed, &step, &error) == TRB_OK && step.action != TRB_QUERY_FINISH &&
           replies.data)
        for (size_t i = 0; i < step.count; i++)
            answer(feed, i, replies.data ? trb_text_cut(&replies, '\n') : TRB_TEXT("!"));
    if (trb_feed_result_of(feed)) check_result(feed, trb_feed_result_of(feed));
}

FUZZ_TARGET {
    static const trb_feed_job jobs[] = {TRB_FEED_READ, TRB_FEED_MEASURE, TRB_FEED_PIN};
    trb_text first = trb_text_cut(&input, '\n');
    if (first.size == 0) return;
    trb_error error;
    trb_feed *feed = NULL;
    trb_buffer sealed = {0};
    trb_feed_options options = {.job = TRB_FEED_START, .page_size = 2};
    REQUIRE(trb_container_new(TRB_TEXT("d"), TRB_TEXT("c"), &options.container, &error) == TRB_OK);
    REQUIRE(trb_feed_new(&options, &feed, &error) == TRB_OK);
    REQUIRE(trb_seal(trb_text_after(first, 1), &feed->identity, &sealed, &error) == TRB_OK);
    trb_feed_free(feed);

    options.job = jobs[(unsigned char)first.data[0] % TRB_COUNT(jobs)];
    options.continues_pass = options.job == TRB_FEED_READ;
    options.position = trb_buffer_text(&sealed);
    if (trb_feed_new(&options, &feed, &error) == TRB_OK) {
        run(feed, input);
        trb_feed_free(feed);
    }
    trb_container_free(options.container);
    trb_buffer_free(&sealed);
}
