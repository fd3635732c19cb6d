#include "cosmos/batch.h"

#include "cosmos/resource.h"
#include "model/document.h"
#include "support/utf8.h"
#include "json/lookup.h"
#include "json/writer.h"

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

static trb_text etag_of(trb_batch_operation operation) {
    return trb_text_equal(operation.if_match, TRB_TEXT("*")) ? TRB_NO_TEXT : operation.if_match;
}

trb_status trb_batch_write_operation(const trb_batch *batch, trb_batch_operation operation,
                                     trb_error *error) {
    trb_buffer *out = batch->out;
    trb_text etag = etag_of(operation);
    if (operation.id.data) TRB_TRY(trb_resource_check_id(TRB_ITEM, operation.id, error));
    if (!trb_utf8_is_valid(batch->partition_key))
        return TRB_FAIL(error, TRB_ARGUMENT, "the partition key is not valid UTF-8");
    if (etag.data && (trb_utf8_is_blank(etag) || !trb_utf8_is_valid(etag)))
        return TRB_FAIL(error, TRB_ARGUMENT, "if_match is blank, or is not valid UTF-8");
    add_text(out, "{\"operationType\":", operation.type);
    add_text(out, ",\"id\":", operation.id);
    add_partition_key(batch);
    add_text(out, ",\"ifMatch\":", etag);
    if (operation.body.data) {
        trb_buffer_add_string(out, ",\"resourceBody\":");
        trb_buffer_add(out, operation.body);
    }
    trb_buffer_add_char(out, '}');
    return trb_buffer_status(out, error);
}

trb_status trb_batch_add(trb_batch *batch, trb_batch_operation operation, trb_error *error) {
    trb_buffer *out = batch->out;
    batch->can_apply_twice |=
        !etag_of(operation).data && trb_text_equal(operation.type, TRB_TEXT("Patch"));
    out->size -= batch->count > 0; /* the closing bracket */
    trb_buffer_add_char(out, batch->count++ > 0 ? ',' : '[');
    TRB_TRY(trb_batch_write_operation(batch, operation, error));
    trb_buffer_add_char(out, ']');
    if (out->size > TRB_MAX_DOCUMENT_BYTES)
        return TRB_FAIL(error, TRB_TOO_LARGE, "the batch is past the limit of 2 MB");
    return trb_buffer_status(out, error);
}

static int number_in(trb_text result, const char *name, int otherwise) {
    int64_t number = trb_json_natural(trb_json_member(result, name), otherwise);
    return number <= INT32_MAX ? (int)number : otherwise;
}

trb_json_reader trb_batch_results(trb_text reply) { return trb_json_elements(reply); }

bool trb_batch_take_result(trb_json_reader *list, trb_batch_result *result) {
    trb_text json;
    if (!trb_json_take(list, &json)) return false;
    *result = (trb_batch_result){.status = number_in(json, "statusCode", 0), .retry_after = -1};
    if (result->status / 100 == 2) return true;
    result->substatus = number_in(json, "subStatusCode", 0);
    result->retry_after = number_in(json, "retryAfterMilliseconds", -1) / 1000.0;
    result->request_charge = trb_json_member(json, "requestCharge");
    return true;
}

int trb_batch_find_culprit(trb_text reply, trb_batch_result *culprit) {
    trb_json_reader list = trb_batch_results(reply);
    for (int position = 1; trb_batch_take_result(&list, culprit); position++)
        if (culprit->status >= 400 && culprit->status != TRB_FAILED_DEPENDENCY) return position;
    return 0;
}

bool trb_batch_read(trb_text reply, bool *applied, size_t count) {
    size_t seen = 0;
    trb_batch_result result;
    trb_json_reader list = trb_batch_results(reply);
    for (; trb_batch_take_result(&list, &result); seen++) {
        if (seen == count) return false;
        applied[seen] = result.status / 100 == 2;
    }
    return seen == count && trb_json_close(&list);
}
