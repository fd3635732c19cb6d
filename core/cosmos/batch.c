#include "cosmos/batch.h"

#include "json/tree.h"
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
    json_object *results;
    trb_error ignored;
    bool whole = trb_json_tree_parse(reply, &results, &ignored) == TRB_OK &&
                 trb_json_tree_length(results) == count;
    for (size_t i = 0; whole && i < count; i++)
        deleted[i] = json_object_get_int(trb_json_tree_member(json_object_array_get_idx(results, i),
                                                              "statusCode")) /
                         100 ==
                     2;
    json_object_put(results);
    return whole;
}
