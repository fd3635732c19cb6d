#include "model/key.h"

#include "support/utf8.h"

const char *const trb_key_part_names[TRB_KEY_PARTS + 1] = {"brook_name", "snapshot_storage_name",
                                                           "entity_id", "reducers_hash", NULL};

static trb_status check(const trb_stream_key *key, trb_status code, trb_error *error) {
    /* A UTF-16 unit takes one to three bytes, so the size alone settles most keys. */
    size_t size = trb_stream_key_size(key);
    size_t units = size > 3 * (size_t)TRB_MAX_STREAM_KEY_UNITS ? size : TRB_KEY_PARTS - 1;
    for (int part = 0; part < TRB_KEY_PARTS && units <= TRB_MAX_STREAM_KEY_UNITS; part++) {
        trb_text text = key->parts[part];
        if (trb_text_has(text, '|'))
            return TRB_FAIL(error, code, "%s contains '|', which separates the parts of a key",
                            trb_key_part_names[part]);
        if (!trb_utf8_is_valid(text))
            return TRB_FAIL(error, code, "%s is not valid UTF-8", trb_key_part_names[part]);
        if (size > TRB_MAX_STREAM_KEY_UNITS) units += trb_utf16_length(text);
    }
    if (units > TRB_MAX_STREAM_KEY_UNITS)
        return TRB_FAIL(error, code, "a stream key is at most %d UTF-16 units long",
                        TRB_MAX_STREAM_KEY_UNITS);
    return TRB_OK;
}

trb_status trb_stream_key_check(const trb_stream_key *key, trb_error *error) {
    return check(key, TRB_ARGUMENT, error);
}

size_t trb_stream_key_size(const trb_stream_key *key) {
    size_t size = TRB_KEY_PARTS - 1;
    for (int part = 0; part < TRB_KEY_PARTS; part++) size += key->parts[part].size;
    return size;
}

void trb_stream_key_format(const trb_stream_key *key, char *out) {
    for (int part = 0; part < TRB_KEY_PARTS; part++) {
        if (part > 0) *out++ = '|';
        memcpy(out, key->parts[part].data, key->parts[part].size);
        out += key->parts[part].size;
    }
}

/* True when `text` has exactly `count` fields. */
static bool split(trb_text text, trb_text *fields, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!text.data) return false;
        fields[i] = trb_text_cut(&text, '|');
    }
    return !text.data;
}

trb_status trb_stream_key_parse(trb_text text, trb_stream_key *key, trb_error *error) {
    if (!split(text, key->parts, TRB_KEY_PARTS))
        return TRB_FAIL(error, TRB_FORMAT,
                        "a stream key has four parts: brook|storageName|entity|hash");
    return check(key, TRB_FORMAT, error);
}

void trb_snapshot_key_format(const trb_snapshot_key *key, trb_buffer *out) {
    const trb_text *parts = key->stream.parts;
    trb_buffer_add(out, parts[TRB_BROOK_NAME]);
    trb_buffer_add_char(out, '|');
    trb_buffer_add(out, parts[TRB_ENTITY_ID]);
    trb_buffer_add_char(out, '|');
    trb_buffer_add_integer(out, key->version);
    trb_buffer_add_char(out, '|');
    trb_buffer_add(out, parts[TRB_STORAGE_NAME]);
    trb_buffer_add_char(out, '|');
    trb_buffer_add(out, parts[TRB_REDUCERS_HASH]);
}

trb_status trb_snapshot_key_parse(trb_text text, trb_snapshot_key *key, trb_error *error) {
    trb_text fields[5];
    if (!split(text, fields, TRB_COUNT(fields)))
        return TRB_FAIL(error, TRB_FORMAT,
                        "a snapshot key has five parts: brook|entity|version|storageName|hash");
    if (!trb_text_to_natural(fields[2], &key->version))
        return TRB_FAIL(error, TRB_FORMAT,
                        "the version '%.*s' is not a whole number from 0 to 2^63-1",
                        TRB_SHOW(fields[2]));
    key->stream = (trb_stream_key){{fields[0], fields[3], fields[1], fields[4]}};
    return check(&key->stream, TRB_FORMAT, error);
}

bool trb_version_parse(trb_text text, int64_t *version) {
    return trb_text_to_natural(text, version) && (text.size == 1 || text.data[0] != '0');
}
