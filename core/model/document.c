#include "model/document.h"

#include <math.h>

#include "model/indexed.h"
#include "support/base64.h"
#include "support/utf8.h"
#include "json/number.h"
#include "json/payload.h"
#include "json/reader.h"
#include "json/writer.h"

static void add_string_field(trb_buffer *out, const char *comma_and_name, trb_text value) {
    trb_buffer_add_string(out, comma_and_name);
    trb_json_add_string(out, value);
}

/* One JSON string made of the four parts: each closing and opening quote becomes a '|'. */
static void add_partition_key(trb_buffer *out, const trb_stream_key *stream) {
    trb_buffer_add_string(out, ",\"snapshotPartitionKey\":");
    for (int part = 0; part < TRB_KEY_PARTS && !out->failed; part++) {
        size_t joint = part > 0 ? --out->size : 0;
        trb_json_add_string(out, stream->parts[part]);
        if (part > 0 && !out->failed) out->data[joint] = '|';
    }
}

static void add_head(trb_buffer *out, const trb_snapshot_key *key) {
    const trb_text *parts = key->stream.parts;
    trb_buffer_add_string(out, "{\"id\":\"");
    trb_buffer_add_integer(out, key->version);
    trb_buffer_add_string(out, "\",\"type\":\"snapshot\"");
    add_partition_key(out, &key->stream);
    add_string_field(out, ",\"brookName\":", parts[TRB_BROOK_NAME]);
    add_string_field(out, ",\"projectionType\":", parts[TRB_STORAGE_NAME]);
    add_string_field(out, ",\"projectionId\":", parts[TRB_ENTITY_ID]);
    add_string_field(out, ",\"reducersHash\":", parts[TRB_REDUCERS_HASH]);
    trb_buffer_add_string(out, ",\"version\":");
    trb_buffer_add_integer(out, key->version);
    trb_buffer_add_string(out, ",\"data\":\"");
}

static trb_text indexed_of(const trb_snapshot_key *key, const trb_envelope *envelope) {
    trb_indexed indexed;
    return trb_indexed_read(key->version, envelope, &indexed) ? indexed.json : TRB_NO_TEXT;
}

static void add_tail(trb_buffer *out, const trb_envelope *envelope, trb_text indexed) {
    add_string_field(out, "\",\"dataContentType\":", envelope->content_type);
    trb_buffer_add_string(out, ",\"dataSizeBytes\":");
    trb_buffer_add_integer(out, envelope->size_bytes);
    if (indexed.data) {
        trb_buffer_add_string(out, ",\"indexed\":");
        trb_buffer_add(out, indexed);
    }
    trb_buffer_add_char(out, '}');
}

static trb_status check_size(size_t size, const trb_envelope *envelope, trb_error *error) {
    if (size <= TRB_MAX_DOCUMENT_BYTES) return TRB_OK;
    return TRB_FAIL(error, TRB_TOO_LARGE,
                    "%zu bytes of data make a document past the limit of 2 MB, which holds about "
                    "1.5 MB of data",
                    envelope->data.size);
}

/* Leaves the head in `out`, and sees that the whole would fit, before the payload is touched. */
static trb_status begin(trb_buffer *out, const trb_snapshot_key *key, const trb_envelope *envelope,
                        trb_text indexed, trb_error *error) {
    size_t payload = trb_base64_size(envelope->data.size);
    TRB_TRY(check_size(payload + envelope->content_type.size, envelope, error));
    if (!trb_utf8_is_valid(envelope->content_type))
        return TRB_FAIL(error, TRB_ARGUMENT, "data_content_type is not valid UTF-8");
    add_head(out, key);
    size_t head = out->size;
    add_tail(out, envelope, indexed);
    size_t frame = out->size;
    out->size = head;
    TRB_TRY(trb_buffer_status(out, error));
    return check_size(frame + payload, envelope, error);
}

trb_status trb_document_check(const trb_snapshot_key *key, const trb_envelope *envelope,
                              trb_error *error) {
    trb_buffer scratch = {0};
    trb_status status = begin(&scratch, key, envelope, indexed_of(key, envelope), error);
    trb_buffer_free(&scratch);
    return status;
}

trb_status trb_document_write(const trb_snapshot_key *key, const trb_envelope *envelope,
                              trb_buffer *out, size_t *gap, trb_error *error) {
    trb_text indexed = indexed_of(key, envelope);
    TRB_TRY(begin(out, key, envelope, indexed, error));
    if (gap) *gap = out->size;
    else trb_base64_encode(out, envelope->data);
    add_tail(out, envelope, indexed);
    return trb_buffer_status(out, error);
}

typedef enum {
    ID,
    PARTITION_KEY,
    REDUCERS_HASH,
    DATA,
    CONTENT_TYPE,
    SIZE_BYTES,
    ETAG,
    TIMESTAMP,
    TYPE,
    SEQUENCE,
    FIELD_COUNT
} field;

static const char *const field_names[FIELD_COUNT] = {"id",
                                                     "snapshotPartitionKey",
                                                     "reducersHash",
                                                     "data",
                                                     "dataContentType",
                                                     "dataSizeBytes",
                                                     "_etag",
                                                     "_ts",
                                                     "type",
                                                     "_lsn"};

typedef struct {
    trb_buffer *json;
    trb_json_token fields[FIELD_COUNT]; /* TRB_JSON_INVALID where the document has none */
} scan;

static char *writable(const scan *scanned, trb_text slice) {
    return scanned->json->data + (slice.data - scanned->json->data);
}

static bool unescape(const scan *scanned, trb_text *raw) {
    return trb_json_unescape(*raw, writable(scanned, *raw), &raw->size) == NULL;
}

static void scan_fields(trb_json_reader *reader, scan *scanned) {
    for (trb_text name; trb_json_next_member(reader, &name);) {
        trb_json_token value = trb_json_read(reader);
        trb_json_skip(reader, value);
        if (trb_text_has(name, '\\') && !unescape(scanned, &name)) continue;
        for (int i = 0; i < FIELD_COUNT && name.size > 0; i++)
            if (name.data[0] == field_names[i][0] &&
                trb_text_equal(name, trb_text_of(field_names[i])))
                scanned->fields[i] = value;
    }
}

bool trb_documents_open(trb_json_reader *reader) {
    if (trb_json_read(reader).kind != TRB_JSON_OBJECT) return false;
    for (trb_text name; trb_json_next_member(reader, &name);) {
        trb_json_token value = trb_json_read(reader);
        if (trb_text_equal(name, TRB_TEXT("Documents"))) return value.kind == TRB_JSON_ARRAY;
        trb_json_skip(reader, value);
    }
    return false;
}

static trb_status damaged(trb_error *error, field which, const char *problem) {
    return TRB_FAIL(error, TRB_CORRUPT, "its '%s' %s", field_names[which], problem);
}

static bool is_missing(trb_json_token token) {
    return token.kind == TRB_JSON_INVALID || token.kind == TRB_JSON_NULL;
}

/* A missing field leaves `value` as it is, if that is given already. */
static trb_status read_string(const scan *scanned, field which, trb_text *value, trb_error *error) {
    trb_json_token token = scanned->fields[which];
    if (is_missing(token)) return value->data ? TRB_OK : damaged(error, which, "is missing");
    *value = token.raw;
    return token.kind == TRB_JSON_STRING && unescape(scanned, value)
               ? TRB_OK
               : damaged(error, which, "is not valid text");
}

static trb_status read_count(const scan *scanned, field which, int64_t *value, trb_error *error) {
    trb_json_token token = scanned->fields[which];
    double real;
    if (is_missing(token) ||
        (token.kind == TRB_JSON_NUMBER && trb_text_to_natural(token.raw, value)))
        return TRB_OK;
    if (token.kind != TRB_JSON_NUMBER || !trb_json_to_double(token.raw, &real) || real < 0 ||
        real != floor(real) || real >= (double)INT64_MAX)
        return damaged(error, which, "is not a whole number");
    *value = (int64_t)real;
    return TRB_OK;
}

static trb_status read_data(const scan *scanned, trb_text *data, trb_error *error) {
    trb_json_token token = scanned->fields[DATA];
    if (token.kind != TRB_JSON_STRING) return damaged(error, DATA, "is missing, or is not text");
    *data = token.raw;
    return trb_json_decode_payload(writable(scanned, *data), &data->size)
               ? TRB_OK
               : damaged(error, DATA, "is not base64");
}

/* The version comes from the id, since Cosmos rounds large numbers. */
static trb_status read_version(const scan *scanned, int64_t *version, trb_error *error) {
    trb_text id = TRB_NO_TEXT;
    TRB_TRY(read_string(scanned, ID, &id, error));
    return trb_version_parse(id, version) ? TRB_OK : damaged(error, ID, "is not a version");
}

static trb_status read_contents(const scan *scanned, trb_document *document, trb_error *error) {
    trb_envelope *envelope = &document->envelope;
    TRB_TRY(read_data(scanned, &envelope->data, error));
    envelope->size_bytes = (int64_t)envelope->data.size;
    envelope->content_type = document->reducers_hash = TRB_TEXT("");
    TRB_TRY(read_count(scanned, SIZE_BYTES, &envelope->size_bytes, error));
    TRB_TRY(read_string(scanned, CONTENT_TYPE, &envelope->content_type, error));
    TRB_TRY(read_string(scanned, REDUCERS_HASH, &document->reducers_hash, error));
    return read_count(scanned, TIMESTAMP, &document->modified_at, error);
}

static trb_status read_document(trb_json_reader *reader, trb_buffer *json, trb_text stream,
                                trb_document_reading reading, trb_document *document,
                                trb_error *error) {
    scan scanned = {.json = json};
    if (trb_json_read(reader).kind != TRB_JSON_OBJECT)
        return TRB_FAIL(error, TRB_CORRUPT, "it is not a JSON object");
    scan_fields(reader, &scanned);
    if (reader->problem || (reading != TRB_FIRST_OF_PAGE && !trb_json_close(reader)))
        return TRB_FAIL(error, TRB_CORRUPT, "it is not JSON: %s", reader->problem);

    trb_text owner = TRB_NO_TEXT;
    TRB_TRY(read_string(&scanned, PARTITION_KEY, &owner, error));
    document->found = trb_text_equal(owner, stream);
    document->is_foreign = !document->found;
    document->etag = TRB_TEXT("");
    TRB_TRY(read_string(&scanned, ETAG, &document->etag, error));
    if (!document->found || reading == TRB_OWNER_AND_ETAG) return TRB_OK;
    TRB_TRY(read_version(&scanned, &document->version, error));
    return read_contents(&scanned, document, error);
}

static trb_status name_owner(trb_text stream, trb_error *error) {
    return TRB_FAIL(error, TRB_CORRUPT, "a stored snapshot of '%.*s' is damaged: %s",
                    TRB_SHOW(stream), error->message);
}

trb_status trb_document_read(trb_buffer *json, trb_text stream, trb_document_reading reading,
                             trb_document *document, trb_error *error) {
    *document = (trb_document){0};
    trb_json_reader reader = trb_json_open(trb_buffer_text(json));
    if (reading == TRB_FIRST_OF_PAGE) {
        if (!trb_documents_open(&reader))
            return TRB_FAIL(error, TRB_UNAVAILABLE, "the reply is not a page of query results");
        if (!trb_json_next_element(&reader) && !reader.problem) return TRB_OK;
    }
    if (read_document(&reader, json, stream, reading, document, error) == TRB_OK) return TRB_OK;
    return name_owner(stream, error);
}

static bool passes(const trb_stream_key *stream, const trb_stream_key *filter) {
    for (int part = 0; part < TRB_KEY_PARTS; part++)
        if (filter->parts[part].data && !trb_text_equal(filter->parts[part], stream->parts[part]))
            return false;
    return true;
}

static trb_status read_changed(const scan *scanned, trb_changed_document *changed,
                               trb_error *error) {
    trb_document *document = &changed->document;
    TRB_TRY(read_version(scanned, &document->version, error));
    changed->key.version = document->version;
    changed->has_key = true;
    TRB_TRY(read_contents(scanned, document, error));
    document->etag = TRB_TEXT("");
    TRB_TRY(read_string(scanned, ETAG, &document->etag, error));
    if (is_missing(scanned->fields[SEQUENCE])) return damaged(error, SEQUENCE, "is missing");
    return read_count(scanned, SEQUENCE, &changed->sequence, error);
}

trb_status trb_document_read_changed(trb_json_reader *list, trb_buffer *json,
                                     const trb_stream_key *filter, trb_changed_document *changed,
                                     trb_error *error) {
    *changed = (trb_changed_document){0};
    scan scanned = {.json = json};
    trb_json_token opening = trb_json_read(list);
    if (opening.kind == TRB_JSON_OBJECT) scan_fields(list, &scanned);
    else trb_json_skip(list, opening);
    trb_text type = TRB_NO_TEXT, owner = TRB_TEXT("");
    if (read_string(&scanned, TYPE, &type, error) != TRB_OK ||
        !trb_text_equal(type, TRB_TEXT("snapshot")))
        return TRB_OK;

    trb_stream_key *stream = &changed->key.stream;
    if (read_string(&scanned, PARTITION_KEY, &owner, error) != TRB_OK ||
        trb_stream_key_parse(owner, stream, error) != TRB_OK)
        return passes(&(trb_stream_key){0}, filter) ? name_owner(owner, error) : TRB_OK;
    changed->document.found = passes(stream, filter);
    if (!changed->document.found || read_changed(&scanned, changed, error) == TRB_OK) return TRB_OK;
    return name_owner(owner, error);
}
