/* A frame that is read gives the same bytes when it is written, and its header is refused or has
 * the shape that the library relies on. */
#include "model/frame.h"

#include "fuzz.h"

FUZZ_TARGET {
    trb_frame frame;
    trb_error error;
    if (trb_frame_read(input, &frame, &error) != TRB_OK) return;
    trb_buffer again = {0};
    REQUIRE(trb_frame_write(&frame, &again, &error) == TRB_OK);
    REQUIRE(trb_text_equal(trb_buffer_text(&again), input));
    trb_buffer_free(&again);
    fuzz_in_lua("local core, payload = ...\n"
                "package.loaded['tributary.core'] = core\n"
                "local state = core.frame.read(payload).state\n"
                "core.frame.expand(state and state.bytes or '')\n"
                "local headers = require('tributary.record.header')\n"
                "local header = headers.parse(core.frame.read(payload).header)\n"
                "assert(not header or headers.fate(headers.count_write(header, 'id'), header))",
                input);
}
