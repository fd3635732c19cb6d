/* The input is tried as a continuation, and as the bytes inside one, which anyone can seal. A
 * position that is accepted is in order, and reads back the same once it is written. */
#include "query/continuation.h"
#include "fuzz.h"

static const trb_digest query = {"a query"};

/* False if the text is refused. */
static bool rewrite(trb_text text, trb_buffer *out) {
    trb_position position = {0};
    trb_error error;
    trb_status status = trb_continuation_read(text, &query, &position, &error);
    REQUIRE(status == TRB_OK || status == TRB_ARGUMENT);
    size_t count;
    const trb_segment *segments = trb_position_segments(&position, &count);
    for (size_t i = 1; status == TRB_OK && i < count; i++)
        REQUIRE(trb_epk_compare(&segments[i - 1].span.max, &segments[i].span.min) <= 0);
    if (status == TRB_OK) REQUIRE(trb_continuation_write(&position, &query, out, &error) == TRB_OK);
    trb_position_free(&position);
    return status == TRB_OK;
}

FUZZ_TARGET {
    trb_buffer sealed = {0}, first = {0}, second = {0};
    trb_error error;
    REQUIRE(!rewrite(input, &first));
    REQUIRE(trb_seal(input, &query, &sealed, &error) == TRB_OK);
    if (rewrite(trb_buffer_text(&sealed), &first)) {
        REQUIRE(rewrite(trb_buffer_text(&first), &second));
        REQUIRE(trb_text_equal(trb_buffer_text(&first), trb_buffer_text(&second)));
    }
    trb_buffer_free(&sealed);
    trb_buffer_free(&first);
    trb_buffer_free(&second);
}
