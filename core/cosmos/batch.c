#include "cosmos/batch.h"

#include "cosmos/resource.h"
#include "model/document.h"
#include "support/utf8.h"
#include "json/lookup.h"
#include "json/writer.h"

enum { FAILED_DEPENDENCY = 424 };

/* Each operation repeats the header's partition key, as a string: local servers need it. */
static void add_partition_key(const trb_batch *batch) {
    trb_buffer header = {0};
    trb_buffer_add_char(&header, '[');
    if (batch->partition_key_is_json) trb_buffer_add(&header, batch->partition_key);
    else trb_json_add_ascii_string(&header, batch->partition_key);
    trb_buffer_add_char(&header, ']');
    trb_buffer_add_string(batch->out, ",\"partitionKey\":");
    trb_json_add_string(batch->out, trb_buffer_text(&header));
    batch->out->failed |= header.failed;
    trb_buffer_free(&header);
}

static void add_text(trb_buffer *out, const char *prefix, trb_text value) {
    if (!value.data) return;
    trb_buffer_add_string(out, prefix);
    trb_json_add_string(out, value);
}

trb_status trb_batch_add(trb_batch *batch, trb_batch_operation operation, trb_error *error) {
    trb_buffer *out = batch->out;
    trb_text etag =
        trb_text_equal(operation.if_match, TRB_TEXT("*")) ? TRB_NO_TEXT : operation.if_match;
    if (operation.id.data) TRB_TRY(trb_resource_check_id(TRB_ITEM, operation.id, error));
    if (!trb_utf8_is_valid(batch->partition_key))
        return TRB_FAIL(error, TRB_ARGUMENT, "the partition key is not valid UTF-8");
    if (etag.data && (trb_utf8_is_blank(etag) || !trb_utf8_is_valid(etag)))
        return TRB_FAIL(error, TRB_ARGUMENT, "if_match is blank, or is not valid UTF-8");
    batch->can_apply_twice |= !etag.data && trb_text_equal(operation.type, TRB_TEXT("Patch"));

    out->size -= batch->count > 0; /* the closing bracket */
    trb_buffer_add_char(out, batch->count++ > 0 ? ',' : '[');
    add_text(out, "{\"operationType\":", operation.type);
    add_text(out, ",\"id\":", operation.id);
    add_partition_key(batch);
    add_text(out, ",\"ifMatch\":", etag);
    if (operation.body.data) trb_buffer_add_string(out, ",\"resourceBody\":");
    trb_buffer_add(out, operation.body);
    trb_buffer_add_string(out, "}]");
    if (out->size > TRB_MAX_DOCUMENT_BYTES)
        return TRB_FAIL(error, TRB_TOO_LARGE, "the batch is past the limit of 2 MB");
    return trb_buffer_status(out, error);
}

static int number_in(trb_text result, const char *name, int otherwise) {
    int64_t number = trb_json_natural(trb_json_member(result, name), otherwise);
    return number <= INT32_MAX ? (int)number : otherwise;
}

trb_batch_culprit trb_batch_find_culprit(trb_text reply) {
    trb_text result;
    trb_json_reader list = trb_json_elements(reply);
    for (int position = 1; trb_json_take(&list, &result); position++) {
        int status = number_in(result, "statusCode", 0);
        if (status >= 400 && status != FAILED_DEPENDENCY)
            return (trb_batch_culprit){position, status, number_in(result, "subStatusCode", 0),
                                       number_in(result, "retryAfterMilliseconds", -1) / 1000.0};
    }
    return (trb_batch_culprit){0};
}

bool trb_batch_read(trb_text reply, bool *applied, size_t count) {
    size_t seen = 0;
    trb_text result;
    trb_json_reader list = trb_json_elements(reply);
    for (; trb_json_take(&list, &result) && seen < count; seen++)
        applied[seen] = number_in(result, "statusCode", 0) / 100 == 2;
    return seen == count && !result.data && trb_json_close(&list);
}
