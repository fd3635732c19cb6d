/* The input is tried as a feed's position, and as the bytes inside one, which anyone can seal. A
 * position that is accepted has no gap, also once it is clipped, and reads back the same. */
#include "feed/position.h"
#include "fuzz.h"

static const trb_digest feed = {"a feed"};

static void require_sound(const trb_feed_position *position) {
    REQUIRE(position->turn < trb_feed_part_count(position));
    REQUIRE(trb_feed_position_is_within(position, &TRB_ALL_KEYS));
    for (size_t i = 0; i < trb_feed_part_count(position); i++) {
        const trb_feed_part *part = trb_feed_part_at(position, i);
        const trb_span *span = &part->target.span;
        REQUIRE(trb_epk_compare(&span->min, &span->max) < 0);
        REQUIRE(i == 0 || trb_epk_compare(&part[-1].target.span.max, &span->min) == 0);
        trb_text etag = trb_text_of(part->etag);
        REQUIRE(!trb_text_has_control(etag) && !trb_text_equal(etag, TRB_TEXT("*")));
    }
}

/* False if the text is refused. */
static bool rewrite(trb_text text, trb_buffer *out) {
    trb_feed_position position = {0};
    trb_error error;
    trb_status status = trb_feed_position_read(text, &feed, &position, &error);
    REQUIRE(status == TRB_OK || status == TRB_ARGUMENT);
    if (status == TRB_OK) {
        require_sound(&position);
        REQUIRE(trb_feed_position_write(&position, &feed, out, &error) == TRB_OK);
        if (trb_feed_position_clip(&position, &(trb_span){{"10"}, {"30"}}, &error) == TRB_OK)
            require_sound(&position);
    }
    trb_feed_position_free(&position);
    return status == TRB_OK;
}

FUZZ_TARGET {
    trb_buffer sealed = {0}, first = {0}, second = {0};
    trb_error error;
    REQUIRE(!rewrite(input, &first));
    REQUIRE(trb_seal(input, &feed, &sealed, &error) == TRB_OK);
    if (rewrite(trb_buffer_text(&sealed), &first)) {
        REQUIRE(rewrite(trb_buffer_text(&first), &second));
        REQUIRE(trb_text_equal(trb_buffer_text(&first), trb_buffer_text(&second)));
    }
    trb_buffer_free(&sealed);
    trb_buffer_free(&first);
    trb_buffer_free(&second);
}
