/* The input is read as a document, as a page, and as a payload, where the portable code must agree.
 */
#include "model/document.h"
#include "fuzz.h"
#include "support/base64.h"
#include "json/reader.h"

/* In a block of its exact size, so that one byte too far is seen. */
static trb_status read_copy(trb_text json, trb_document_reading reading, trb_buffer *payload) {
    trb_error error;
    trb_document document;
    trb_buffer copy = {memcpy(malloc(json.size + !json.size), json.data, json.size), json.size,
                       json.size, false};
    trb_status status = trb_document_read(&copy, TRB_TEXT("a|b|c|d"), reading, &document, &error);
    trb_buffer_clear(payload);
    if (status == TRB_OK) trb_buffer_add(payload, document.envelope.data);
    trb_buffer_free(&copy);
    return status;
}

FUZZ_TARGET {
    trb_buffer json = {0}, payload = {0}, expected = {0};
    read_copy(input, TRB_WHOLE_DOCUMENT, &payload);
    read_copy(input, TRB_FIRST_OF_PAGE, &payload);
    if (!trb_text_has(input, '"')) {
        char *out = trb_buffer_reserve(&expected, input.size);
        bool valid = !trb_json_unescape(input, out, &expected.size) &&
                     trb_base64_decode_portable(trb_buffer_text(&expected), out, &expected.size);
        trb_buffer_add_string(&json,
                              "{\"id\":\"1\",\"snapshotPartitionKey\":\"a|b|c|d\",\"data\":\"");
        trb_buffer_add(&json, input);
        trb_buffer_add_string(&json, "\"}");
        REQUIRE(valid ==
                (read_copy(trb_buffer_text(&json), TRB_WHOLE_DOCUMENT, &payload) == TRB_OK));
        REQUIRE(!valid || trb_text_equal(trb_buffer_text(&payload), trb_buffer_text(&expected)));
    }
    trb_buffer_free(&json);
    trb_buffer_free(&payload);
    trb_buffer_free(&expected);
}
