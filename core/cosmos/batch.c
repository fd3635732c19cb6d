#include "cosmos/batch.h"

#include "json/lookup.h"
#include "json/writer.h"

trb_status trb_batch_write(trb_text partition_key, const trb_deletion *deletions, size_t count,
                           trb_buffer *out, trb_error *error) {
    /* Each operation repeats the header's partition key, as a string: local servers need it. */
    trb_buffer header = {0};
    trb_buffer_add_char(&header, '[');
    trb_json_add_ascii_string(&header, partition_key);
    trb_buffer_add_char(&header, ']');

    trb_buffer_add_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        trb_buffer_add_string(out, i > 0 ? "," : "");
        trb_buffer_add_string(out, "{\"operationType\":\"Delete\",\"id\":\"");
        trb_buffer_add_integer(out, deletions[i].version);
        trb_buffer_add_string(out, "\",\"partitionKey\":");
        trb_json_add_string(out, trb_buffer_text(&header));
        if (deletions[i].if_match.data) {
            trb_buffer_add_string(out, ",\"ifMatch\":");
            trb_json_add_string(out, deletions[i].if_match);
        }
        trb_buffer_add_char(out, '}');
    }
    trb_buffer_add_char(out, ']');
    out->failed |= header.failed;
    trb_buffer_free(&header);
    return trb_buffer_status(out, error);
}

bool trb_batch_read(trb_text reply, bool *deleted, size_t count) {
    size_t seen = 0;
    trb_text result;
    trb_json_reader list = trb_json_elements(reply);
    for (; trb_json_take(&list, &result) && seen < count; seen++)
        deleted[seen] = trb_json_natural(trb_json_member(result, "statusCode"), 0) / 100 == 2;
    return seen == count && !result.data && trb_json_close(&list);
}
