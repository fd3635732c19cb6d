/* A key or a storage name that parses is written back as it was. */
#include "fuzz.h"
#include "model/key.h"
#include "model/names.h"

FUZZ_TARGET {
    trb_error error;
    trb_buffer text = {0};
    trb_stream_key stream;
    trb_snapshot_key key, again;
    trb_storage_name name;
    if (trb_stream_key_parse(input, &stream, &error) == TRB_OK) {
        trb_stream_key_format(&stream, trb_buffer_reserve(&text, input.size));
        REQUIRE(trb_text_equal(input, (trb_text){text.data, trb_stream_key_size(&stream)}));
    } else if (trb_snapshot_key_parse(input, &key, &error) == TRB_OK) {
        trb_snapshot_key_format(&key, &text);
        REQUIRE(trb_snapshot_key_parse(trb_buffer_text(&text), &again, &error) == TRB_OK);
        REQUIRE(again.version == key.version);
        for (int part = 0; part < TRB_KEY_PARTS; part++)
            REQUIRE(trb_text_equal(again.stream.parts[part], key.stream.parts[part]));
    } else if (trb_storage_name_parse(input, &name, &error) == TRB_OK) {
        REQUIRE(trb_storage_name_format(&name, &text, &error) == TRB_OK);
        REQUIRE(trb_text_equal(input, trb_buffer_text(&text)));
    }
    trb_buffer_free(&text);
}
