/* What each reply, and each refusal, means for a feed. */
#include "feed/feed_state.h"
#include "json/lookup.h"

/* For one range, so that the sum is exact in any Lua. */
#define LARGEST_LAG (INT64_C(1) << 40)

static trb_feed_part *take_asked(trb_feed *feed, size_t number) {
    size_t index = feed->asked[number];
    feed->asked[number] = ANSWERED;
    return feed->phase == ASKING ? trb_feed_part_at(&feed->position, index) : NULL;
}

/* The exchange has told the container. */
static trb_status on_description(trb_feed *feed, trb_error *error) {
    if (feed->container->key_parts == 0)
        return TRB_FAIL(error, TRB_UNAVAILABLE, "the container came without its partition key");
    feed->has_looked_up = feed->scope == TRB_ONE_KEY;
    feed->phase = feed->scope == TRB_ONE_KEY ? AIMING : STARTING;
    return TRB_OK;
}

static trb_status on_ranges(trb_feed *feed, const trb_response *response, trb_text reply,
                            trb_error *error) {
    if (response->status != 304)
        return trb_range_reader_add(&feed->ranges, reply, response->etag, error);
    if (trb_range_reader_finish(&feed->ranges, &feed->container->ranges)) {
        feed->has_looked_up = true;
        feed->phase = AIMING;
    } else {
        feed->stalls++;
        feed->must_wait = true;
    }
    return TRB_OK;
}

/* A container that was made again has the same range ids and etags, for other changes. A page
 * names its container. After a 304, the exchange may have noticed. */
static trb_status check_container(trb_feed *feed, trb_text page, bool *is_usable,
                                  trb_error *error) {
    trb_buffer storage = {0};
    trb_text rid = trb_json_text(trb_json_member(page, "_rid"), &storage);
    *is_usable = feed->container->era == feed->aimed_era &&
                 !trb_rids_differ(rid, trb_text_of(feed->aimed_rid.text));
    feed->is_aim_stale |= !*is_usable;
    if (*is_usable && feed->aimed_rid.text[0]) feed->position.container_rid = feed->aimed_rid;
    trb_status status = trb_buffer_status(&storage, error);
    trb_buffer_free(&storage);
    return status;
}

/* Every commit from the first row's to the range's latest, though some hold no change of ours. */
static int64_t estimate_lag(const trb_page *page, trb_text session_token) {
    int64_t latest = trb_session_token_lsn(session_token), rows = (int64_t)page->count;
    int64_t first = trb_json_natural(trb_json_member(trb_page_head(page)->value, "_lsn"), latest);
    if (first >= latest || latest - first < rows) return rows;
    return latest - first < LARGEST_LAG ? latest - first + 1 : LARGEST_LAG;
}

/* After an empty page, the part is asked again. */
static trb_status measure(trb_feed *feed, trb_feed_part *part, trb_text session_token,
                          trb_text reply, trb_error *error) {
    trb_page page = {0};
    trb_status status = trb_page_read(&page, reply, false, error);
    if (page.count > 0) {
        part->stage = TRB_PART_DONE;
        feed->result.lag += estimate_lag(&page, session_token);
    }
    trb_page_free(&page);
    return status;
}

/* A read asks no more once it has a page, so one round of requests brings them all. */
static trb_status keep_page(trb_feed_result *result, trb_text reply, trb_error *error) {
    trb_buffer *page = &result->pages[result->page_count++];
    trb_buffer_add(page, reply);
    return trb_buffer_status(page, error);
}

/* Today an etag is a quoted LSN. With any other, only a 304 ends a part's pass. */
static bool read_lsn(trb_text etag, int64_t *lsn) {
    return etag.size > 2 && trb_text_to_natural((trb_text){etag.data + 1, etag.size - 2}, lsn);
}

static void note_goal(trb_feed_part *part, trb_text etag) {
    bool has_reached = trb_text_equal(etag, trb_text_of(part->etag));
    part->stage = has_reached ? TRB_PART_DONE : TRB_PART_PINNED;
    if (!read_lsn(etag, &part->goal)) part->goal = INT64_MAX;
}

/* A range that never pauses never says 304. It is done at a page that passes two tests, since
 * neither would do alone:
 * - It reaches a "now" that was pinned in this pass. But an item that has been written again since
 *   has moved behind that, and a page may stop short of it.
 * - It reaches the LSN in its own session token, so it did not stop short. But the service offers
 *   that LSN only for estimates. */
static void note_page(trb_feed_part *part, const trb_response *response) {
    int64_t reached = 0, latest = trb_session_token_lsn(response->session_token);
    part->is_quiet = latest >= 0 && read_lsn(response->etag, &reached) && reached >= latest;
    if (!part->is_quiet) return;
    if (part->stage == TRB_PART_OPEN) part->stage = TRB_PART_NEAR_END;
    else if (part->stage == TRB_PART_PINNED && reached >= part->goal) part->stage = TRB_PART_DONE;
}

static trb_status on_answer(trb_feed *feed, trb_feed_part *part, const trb_response *response,
                            trb_text reply, trb_error *error) {
    bool is_page = response->status != 304, is_usable;
    TRB_TRY(check_container(feed, is_page ? reply : TRB_NO_TEXT, &is_usable, error));
    if (!is_usable) return TRB_OK;
    if (feed->is_pinning && feed->job == TRB_FEED_READ) {
        note_goal(part, response->etag);
        return TRB_OK;
    }
    if (!trb_feed_part_set_etag(part, response->etag))
        return TRB_FAIL(error, TRB_CONFIGURATION,
                        "the reply has no etag of a feed: this server has no change feed");
    if (!is_page || feed->is_pinning) {
        part->is_quiet = true;
        part->stage = TRB_PART_DONE;
        return TRB_OK;
    }
    if (feed->job == TRB_FEED_MEASURE)
        return measure(feed, part, response->session_token, reply, error);
    note_page(part, response);
    return keep_page(&feed->result, reply, error);
}

void trb_feed_receive(trb_feed *feed, size_t number, const trb_response *response, trb_text reply) {
    trb_feed_part *part = take_asked(feed, number);
    trb_error *error = &feed->failure;
    if (error->code != TRB_OK) return;
    if (part) (void)on_answer(feed, part, response, reply, error);
    else if (feed->phase == MAPPING) (void)on_ranges(feed, response, reply, error);
    else (void)on_description(feed, error);
}

bool trb_feed_recover(trb_feed *feed, size_t number, int status, int substatus) {
    const trb_feed_part *part = take_asked(feed, number);
    if (!part) return false;
    bool is_gone = feed->scope != TRB_ONE_KEY && trb_range_is_gone(status, substatus);
    if (!is_gone && (status != 400 || !part->etag[0])) return false;
    /* The service may refuse an etag because it is from the container that was here before. */
    if (is_gone || !feed->has_looked_up) feed->is_aim_stale = true;
    else if (feed->failure.code == TRB_OK) (void)TRB_WRONG_CONTINUATION(&feed->failure);
    return true;
}
