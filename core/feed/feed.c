#include "feed/feed.h"

#include <stdlib.h>

#include "feed/feed_state.h"

static trb_status identify(const trb_container *container, trb_text key, trb_digest *identity,
                           trb_error *error) {
    trb_buffer bytes = {0};
    trb_buffer_add_string(&bytes, "the feed of ");
    trb_status status = trb_scope_add_identity(&bytes, container, key, error);
    if (status == TRB_OK) status = trb_digest_of(trb_buffer_text(&bytes), identity, error);
    trb_buffer_free(&bytes);
    return status;
}

static bool resumes(const trb_feed *feed) {
    return feed->job == TRB_FEED_READ || feed->job == TRB_FEED_MEASURE;
}

static trb_status read_options(trb_feed *feed, const trb_feed_options *options, trb_error *error) {
    if (options->since < 0 || options->since > TRB_LATEST_FEED_START)
        return TRB_FAIL(error, TRB_ARGUMENT,
                        "a feed's start is a Unix time in seconds, from 1970 to 9999");
    trb_scope_add_key(&feed->key, options->partition_key);
    TRB_TRY(trb_buffer_status(&feed->key, error));
    TRB_TRY(identify(feed->container, trb_buffer_text(&feed->key), &feed->identity, error));
    feed->position.since = options->since;
    if (!resumes(feed)) return TRB_OK;
    TRB_TRY(trb_feed_position_read(options->position, &feed->identity, &feed->position, error));
    if (feed->job != TRB_FEED_READ || !options->continues_pass)
        trb_feed_position_reopen(&feed->position);
    return TRB_OK;
}

trb_status trb_feed_new(const trb_feed_options *options, trb_feed **feed, trb_error *error) {
    trb_feed *made = malloc(sizeof *made);
    if (!made) return TRB_OUT_OF_MEMORY(error);
    *made = (trb_feed){.job = options->job,
                       .container = options->container,
                       .may_be_prefix = options->may_be_prefix,
                       .is_map_stale = options->is_map_stale,
                       .is_pinning = options->job == TRB_FEED_PIN,
                       .page_size = trb_rows_in_a_page(options->page_size)};
    trb_status status = read_options(made, options, error);
    if (status == TRB_OK) *feed = made;
    else trb_feed_free(made);
    return status;
}

void trb_feed_free(trb_feed *feed) {
    if (!feed) return;
    trb_buffer_free(&feed->key);
    trb_feed_position_free(&feed->position);
    for (size_t i = 0; i < feed->result.page_count; i++) trb_buffer_free(&feed->result.pages[i]);
    trb_range_reader_free(&feed->ranges);
    free(feed);
}

/* Whatever a position says, the feed stays inside its own keys. */
static trb_status start(trb_feed *feed, trb_error *error) {
    trb_span span = TRB_ALL_KEYS;
    TRB_TRY(trb_scope_find(feed->container, trb_buffer_text(&feed->key), feed->may_be_prefix,
                           &feed->scope, &span, error));
    if (feed->scope == TRB_KEY_OR_PREFIX) {
        feed->phase = DESCRIBING;
        return TRB_OK;
    }
    feed->phase = feed->job == TRB_FEED_START ? FINISHED : AIMING;
    if (!resumes(feed)) return trb_feed_position_begin(&feed->position, &span, error);
    if (!trb_feed_position_is_within(&feed->position, &span) ||
        (feed->scope == TRB_ONE_KEY && trb_feed_part_count(&feed->position) > 1))
        return TRB_WRONG_CONTINUATION(error);
    return TRB_OK;
}

/* The gateway routes one key's requests itself, so those need only the container's id. */
static void look_up(trb_feed *feed) {
    feed->phase = feed->scope == TRB_ONE_KEY ? DESCRIBING : MAPPING;
    feed->is_aim_stale = false;
}

static trb_status refuse_replaced(trb_error *error) {
    trb_error_set(error, TRB_NOT_FOUND,
                  "the container was deleted and made again, so this position in its feed is void: "
                  "start a new feed");
    error->reason = "container_replaced";
    return TRB_NOT_FOUND;
}

/* A position may be newer than what this client knows, so it is refused only after a fresh look. */
static trb_status aim(trb_feed *feed, trb_error *error) {
    const trb_container *container = feed->container;
    const trb_range_map *map = &container->ranges;
    bool is_direct = feed->scope == TRB_ONE_KEY;
    trb_text rid =
        is_direct ? trb_text_of(container->rid.text) : trb_buffer_text(&map->container_rid);
    bool is_known = is_direct ? container->key_parts > 0 : trb_range_map_is_known(map);
    bool is_another = trb_rids_differ(rid, trb_text_of(feed->position.container_rid.text));
    if (!is_known || ((is_another || feed->is_map_stale) && !feed->has_looked_up)) {
        look_up(feed);
        return TRB_OK;
    }
    if (is_another) return refuse_replaced(error);
    feed->aimed_rid = (trb_rid){{0}};
    (void)trb_rid_read(rid, &feed->aimed_rid);
    feed->aimed_era = container->era;
    feed->phase = feed->job == TRB_FEED_MAP ? FINISHED : ASKING;
    return is_direct ? TRB_OK : trb_feed_position_aim(&feed->position, map, error);
}

static void ask_all(trb_feed *feed, trb_feed_stage stage) {
    for (size_t i = 0; i < trb_feed_part_count(&feed->position); i++)
        if (trb_feed_part_at(&feed->position, i)->stage == stage &&
            feed->asked_count < TRB_MAX_RANGES_AT_ONCE)
            feed->asked[feed->asked_count++] = i;
}

static bool are_all_done(const trb_feed_position *position) {
    for (size_t i = 0; i < trb_feed_part_count(position); i++)
        if (trb_feed_part_at(position, i)->stage != TRB_PART_DONE) return false;
    return true;
}

static bool has_busy_part(const trb_feed_position *position) {
    for (size_t i = 0; i < trb_feed_part_count(position); i++)
        if (!trb_feed_part_at(position, i)->is_quiet) return true;
    return false;
}

/* The parts take turns, so that none starves another. A busy one is asked alone, for a whole page.
 * Quiet ones are asked side by side, and share a page. Beside a busy one, which can keep a pass
 * going for long, that includes those that are done. */
static void ask_in_turn(trb_feed *feed) {
    trb_feed_position *position = &feed->position;
    size_t count = trb_feed_part_count(position), most = TRB_MAX_RANGES_AT_ONCE;
    if (feed->page_size < (int64_t)most) most = (size_t)feed->page_size;
    bool has_busy = has_busy_part(position);
    for (size_t seen = 0; seen < count && feed->asked_count < most; seen++) {
        const trb_feed_part *part = trb_feed_part_at(position, position->turn);
        if (!part->is_quiet && feed->asked_count > 0) return;
        if (!part->is_quiet) most = 1;
        if (!part->is_quiet || (has_busy ? position->lap == 0 : part->stage != TRB_PART_DONE))
            feed->asked[feed->asked_count++] = position->turn;
        position->turn = (position->turn + 1) % count;
        if (position->turn == 0) position->lap = (position->lap + 1) % TRB_FEED_LAPS;
    }
}

static void ask_for_page(trb_feed *feed) {
    ask_all(feed, TRB_PART_NEAR_END);
    feed->is_pinning = feed->asked_count > 0;
    if (!feed->is_pinning) ask_in_turn(feed);
}

static void ask_or_finish(trb_feed *feed) {
    bool is_done = are_all_done(&feed->position);
    if (feed->job != TRB_FEED_READ) ask_all(feed, TRB_PART_OPEN);
    else if (!is_done && feed->result.page_count == 0) ask_for_page(feed);
    if (feed->asked_count > 0) return;

    feed->phase = FINISHED;
    feed->result.is_caught_up = is_done;
    if (!is_done) return;
    /* So that an idle feed's text stays the same. */
    feed->position.turn = feed->position.lap = 0;
    trb_feed_position_reopen(&feed->position);
}

/* A stale aim has the container looked up at once; and after a pause, if that did not help. */
static void review_aim(trb_feed *feed) {
    if (!feed->is_aim_stale) {
        feed->stalls = 0;
        return;
    }
    feed->must_wait = feed->stalls++ > 0;
    look_up(feed);
}

static trb_status choose(trb_feed *feed, trb_query_step *step, trb_error *error) {
    if (feed->phase == ASKING) review_aim(feed);
    feed->asked_count = 0;
    if (feed->must_wait) {
        feed->must_wait = false;
        *step = (trb_query_step){TRB_QUERY_WAIT, .seconds = trb_range_pause(feed->stalls)};
        return TRB_OK;
    }
    if (feed->phase == STARTING) TRB_TRY(start(feed, error));
    if (feed->phase == AIMING) TRB_TRY(aim(feed, error));
    if (feed->phase == ASKING) ask_or_finish(feed);
    else if (feed->phase != FINISHED) feed->asked[feed->asked_count++] = 0;
    if (feed->asked_count > 0) *step = (trb_query_step){TRB_QUERY_ASK, .count = feed->asked_count};
    return TRB_OK;
}

trb_status trb_feed_advance(trb_feed *feed, trb_query_step *step, trb_error *error) {
    *step = (trb_query_step){.action = TRB_QUERY_FINISH};
    if (feed->failure.code == TRB_OK && choose(feed, step, &feed->failure) == TRB_OK) return TRB_OK;
    feed->asked_count = 0;
    *error = feed->failure;
    return error->code;
}

bool trb_feed_is_asking(const trb_feed *feed, size_t number) {
    return number < feed->asked_count && feed->asked[number] != ANSWERED;
}

/* The start time goes with every etag, since a merged range's times do not rise with its LSNs. */
static void request_page(const trb_feed *feed, const trb_feed_part *part,
                         trb_operation *operation) {
    operation->kind = TRB_READ_FEED;
    operation->never_hedge = true; /* a lagging region's 304 would pass for having caught up */
    if (feed->scope == TRB_ONE_KEY) trb_scope_address(trb_buffer_text(&feed->key), operation);
    else operation->target = &part->target;
    operation->page_size = 1;
    if (feed->is_pinning) {
        operation->if_none_match = TRB_TEXT("*");
        return;
    }
    if (part->etag[0]) operation->if_none_match = trb_text_of(part->etag);
    operation->since = feed->position.since;
    if (feed->job == TRB_FEED_READ)
        operation->page_size = feed->page_size / (int64_t)feed->asked_count;
}

void trb_feed_request(const trb_feed *feed, size_t number, trb_operation *operation) {
    operation->container = feed->container;
    if (feed->phase == ASKING) {
        request_page(feed, trb_feed_part_at(&feed->position, feed->asked[number]), operation);
    } else if (feed->phase == MAPPING) {
        operation->kind = TRB_READ_RANGES;
        operation->if_none_match = trb_range_reader_etag(&feed->ranges);
    } else {
        operation->kind = TRB_READ_CONTAINER;
    }
}

trb_feed_result *trb_feed_result_of(trb_feed *feed) {
    return feed->phase == FINISHED && feed->failure.code == TRB_OK ? &feed->result : NULL;
}

trb_status trb_feed_write_position(const trb_feed *feed, trb_buffer *out, trb_error *error) {
    return trb_feed_position_write(&feed->position, &feed->identity, out, error);
}

trb_status trb_feed_clip(const trb_container *container, trb_text position, const trb_span *span,
                         trb_buffer *out, trb_error *error) {
    trb_digest identity;
    trb_feed_position clipped = {0};
    TRB_TRY(identify(container, TRB_NO_TEXT, &identity, error));
    trb_status status = trb_feed_position_read(position, &identity, &clipped, error);
    if (status == TRB_OK) status = trb_feed_position_clip(&clipped, span, error);
    if (status == TRB_OK) status = trb_feed_position_write(&clipped, &identity, out, error);
    trb_feed_position_free(&clipped);
    return status;
}
