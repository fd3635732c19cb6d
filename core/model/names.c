#include "model/names.h"

#include <openssl/sha.h>
#include <stdlib.h>

#include "model/key.h"
#include "support/utf8.h"

static bool is_name_part(trb_text part) {
    for (size_t i = 0; i < part.size; i++)
        if (!trb_is_digit(part.data[i]) && (part.data[i] < 'A' || part.data[i] > 'Z')) return false;
    return part.size > 0;
}

static trb_status check(const trb_storage_name *name, trb_status code, trb_error *error) {
    for (size_t i = 0; i < TRB_COUNT(name->parts); i++)
        if (!is_name_part(name->parts[i]))
            return TRB_FAIL(
                error, code,
                "each part of a storage name is upper-case letters and digits, which '%.*s' is not",
                TRB_SHOW(name->parts[i]));
    if (name->version < 1 || name->version > INT32_MAX)
        return TRB_FAIL(error, code,
                        "the version of a storage name is a whole number from 1 to 2^31-1");
    return TRB_OK;
}

trb_status trb_storage_name_format(const trb_storage_name *name, trb_buffer *out,
                                   trb_error *error) {
    TRB_TRY(check(name, TRB_ARGUMENT, error));
    for (size_t i = 0; i < TRB_COUNT(name->parts); i++) {
        trb_buffer_add(out, name->parts[i]);
        trb_buffer_add_char(out, '.');
    }
    trb_buffer_add_char(out, 'V');
    trb_buffer_add_integer(out, name->version);
    return trb_buffer_status(out, error);
}

trb_status trb_storage_name_parse(trb_text text, trb_storage_name *name, trb_error *error) {
    trb_text rest = text;
    for (size_t i = 0; i < TRB_COUNT(name->parts); i++) name->parts[i] = trb_text_cut(&rest, '.');
    if (rest.size == 0 || rest.data[0] != 'V' ||
        !trb_version_parse(trb_text_after(rest, 1), &name->version))
        return TRB_FAIL(error, TRB_FORMAT,
                        "'%.*s' is not a storage name of the form APP.MODULE.NAME.Vn",
                        TRB_SHOW(text));
    return check(name, TRB_FORMAT, error);
}

static int compare_names(const void *a, const void *b) {
    return trb_utf16_compare(*(const trb_text *)a, *(const trb_text *)b);
}

trb_status trb_reducers_hash(trb_text *names, size_t count, char out[TRB_REDUCERS_HASH_SIZE],
                             trb_error *error) {
    for (size_t i = 0; i < count; i++)
        if (!trb_utf8_is_valid(names[i]))
            return TRB_FAIL(error, TRB_ARGUMENT, "reducer name %zu is not valid UTF-8", i + 1);
    qsort(names, count, sizeof *names, compare_names);

    trb_buffer joined = {0};
    for (size_t i = 0; i < count; i++) {
        if (i > 0) trb_buffer_add_char(&joined, '|');
        trb_buffer_add(&joined, names[i]);
    }
    unsigned char digest[SHA256_DIGEST_LENGTH];
    bool hashed = !joined.failed &&
                  SHA256((const unsigned char *)trb_buffer_text(&joined).data, joined.size, digest);
    trb_buffer_free(&joined);
    if (!hashed) return TRB_OUT_OF_MEMORY(error);

    for (size_t i = 0; i < sizeof digest; i++) {
        out[2 * i] = "0123456789ABCDEF"[digest[i] >> 4];
        out[2 * i + 1] = "0123456789ABCDEF"[digest[i] & 0xF];
    }
    return TRB_OK;
}
