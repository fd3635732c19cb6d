#include "query/scope.h"

#include "cosmos/partition_key.h"
#include "query/sort_key.h"
#include "json/lookup.h"

void trb_scope_add_key(trb_buffer *key, trb_text parts) {
    if (!parts.data) return;
    trb_buffer_add_char(key, '[');
    trb_buffer_add(key, parts);
    trb_buffer_add_char(key, ']');
}

trb_status trb_scope_find(const trb_container *container, trb_text key, bool may_be_prefix,
                          trb_scope *scope, trb_span *span, trb_error *error) {
    size_t given = trb_json_count(key), whole = container->key_parts;
    if (may_be_prefix && given < TRB_MAX_KEY_PARTS && whole == 0) *scope = TRB_KEY_OR_PREFIX;
    else *scope = given == 0 ? TRB_EVERY_KEY : given < whole ? TRB_KEY_PREFIX : TRB_ONE_KEY;
    if (*scope != TRB_KEY_PREFIX) return TRB_OK;
    if (may_be_prefix) return trb_key_prefix_span(key, span, error);
    return TRB_FAIL(error, TRB_ARGUMENT,
                    "the container's partition key has %zu parts: give it, or its prefix, as a "
                    "list",
                    whole);
}

/* By the key's sort key, so that LuaJIT's 1 and Lua 5.4's 1.0 are the same. */
trb_status trb_scope_add_identity(trb_buffer *out, const trb_container *container, trb_text key,
                                  trb_error *error) {
    trb_resource_add_to_link(out, TRB_DATABASE, trb_buffer_text(&container->database_id));
    trb_resource_add_to_link(out, TRB_CONTAINER, trb_buffer_text(&container->id));
    return trb_sort_key_add(out, key.size > 0 ? key : TRB_NO_TEXT, error);
}

void trb_scope_address(trb_text key, trb_operation *operation) {
    operation->partition_key = (trb_text){key.data + 1, key.size - 2};
    operation->partition_key_is_json = true;
}
