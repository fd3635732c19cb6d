/* The input is a path, a line feed, and a clause. A patch that is accepted is JSON. */
#include "cosmos/patch.h"
#include "fuzz.h"
#include "json/reader.h"

FUZZ_TARGET {
    trb_error error;
    trb_buffer body = {0};
    trb_patch_operation operation = {
        .kind = TRB_SET, .path = trb_text_cut(&input, '\n'), .value = TRB_TEXT("1")};
    const trb_parameter parameters[] = {{TRB_TEXT("@a"), TRB_TEXT("\"'\\\"\"")},
                                        {TRB_TEXT("@ab"), TRB_TEXT("-1")}};
    trb_patch patch = {&operation,
                       1,
                       {.clause = input, .parameters = parameters, .parameter_count = 2},
                       operation.path.size % 2 == 0};
    if (trb_patch_write(&patch, &body, &error) == TRB_OK) {
        trb_json_reader reader = trb_json_open(trb_buffer_text(&body));
        trb_json_skip(&reader, trb_json_read(&reader));
        REQUIRE(trb_json_close(&reader));
    }
    trb_buffer_free(&body);
}
