/* Whatever is merged, the session's text is valid, and merging that again changes nothing. */
#include "cosmos/session.h"
#include "fuzz.h"

FUZZ_TARGET {
    trb_session session = {0};
    trb_buffer first = {0}, second = {0};
    for (trb_text rest = input; rest.data;) trb_session_merge(&session, trb_text_cut(&rest, '\n'));
    trb_session_format(&session, &first);
    REQUIRE(trb_session_token_is_valid(trb_buffer_text(&first)));
    trb_session_clear(&session);
    trb_session_merge(&session, trb_buffer_text(&first));
    trb_session_format(&session, &second);
    REQUIRE(trb_text_equal(trb_buffer_text(&first), trb_buffer_text(&second)));
    trb_session_clear(&session);
    trb_buffer_free(&first);
    trb_buffer_free(&second);
}
