#include "cosmos/resource.h"

#include "support/utf8.h"

enum { MAX_NAME_CHARACTERS = 255, MAX_ITEM_ID_BYTES = 1023 };

static const struct {
    const char *noun;
    const char *type;
} kinds[] = {[TRB_DATABASE] = {"database", "dbs"},
             [TRB_CONTAINER] = {"container", "colls"},
             [TRB_ITEM] = {"item", "docs"}};

const char *trb_resource_find_problem(trb_resource_kind kind, trb_text id) {
    if (id.size == 0) return "is empty";
    if (kind == TRB_ITEM && id.size > MAX_ITEM_ID_BYTES) return "is longer than 1023 bytes";
    if (!trb_utf8_is_valid(id)) return "is not valid UTF-8";
    if (kind != TRB_ITEM && trb_utf16_length(id) > MAX_NAME_CHARACTERS)
        return "is longer than 255 characters";
    if (trb_text_has_control(id)) return "has a control character";
    for (const char *c = "/\\?#%"; *c; c++)
        if (trb_text_has(id, *c)) return "has one of / \\ ? # %, which Cosmos cannot address";
    if (id.data[id.size - 1] == ' ') return "ends in a space, which Cosmos cannot address";
    if (trb_text_equal(id, TRB_TEXT(".")) || trb_text_equal(id, TRB_TEXT("..")))
        return "is a relative path";
    return NULL;
}

trb_status trb_resource_check_id(trb_resource_kind kind, trb_text id, trb_error *error) {
    const char *problem = trb_resource_find_problem(kind, id);
    return problem ? TRB_FAIL(error, TRB_ARGUMENT, "the %s id '%.*s' %s", kinds[kind].noun,
                              TRB_SHOW(id), problem)
                   : TRB_OK;
}

const char *trb_resource_type(trb_resource_kind kind) { return kinds[kind].type; }

void trb_resource_add_to_link(trb_buffer *link, trb_resource_kind kind, trb_text id) {
    if (link->size > 0) trb_buffer_add_char(link, '/');
    trb_buffer_add_string(link, kinds[kind].type);
    trb_buffer_add_char(link, '/');
    trb_buffer_add(link, id);
}
