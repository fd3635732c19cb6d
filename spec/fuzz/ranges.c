/* Each line is a page of ranges. A map that is accepted cuts all keys into spans that follow each
 * other. */
#include "cosmos/range_map.h"
#include "fuzz.h"

FUZZ_TARGET {
    trb_range_reader reader = {0};
    trb_range_map map = {0};
    trb_error error;
    bool is_sound = true;
    for (trb_text rest = input; rest.data && is_sound;)
        is_sound = !trb_range_reader_add(&reader, trb_text_cut(&rest, '\n'), TRB_TEXT("1"), &error);
    if (is_sound && trb_range_reader_finish(&reader, &map)) {
        trb_span all = TRB_ALL_KEYS;
        trb_target target;
        for (trb_span rest = all; trb_range_map_cut(&map, &rest, &target);) {
            REQUIRE(!target.is_part && trb_epk_compare(&target.span.min, &all.min) == 0);
            all.min = target.span.max;
        }
        REQUIRE(trb_epk_compare(&all.min, &all.max) == 0);
    }
    trb_range_reader_free(&reader);
    trb_range_map_free(&map);
}
