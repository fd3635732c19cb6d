#include "binding/batch.h"

#include "binding/patch.h"

trb_status trb_lua_take_batch_operation(const trb_lua_request *entry,
                                        trb_batch_operation *operation) {
    *operation = (trb_batch_operation){.type = trb_lua_request_text(entry, "type"),
                                       .id = trb_lua_request_text(entry, "id"),
                                       .if_match = trb_lua_request_text(entry, "if_match")};
    int item = trb_lua_push_request_field(entry, "body");
    if (item) return trb_lua_encode_aside(entry, item, &operation->body);
    if (!trb_lua_push_request_field(entry, "operations")) return TRB_OK;
    trb_buffer *patch = trb_lua_push_scratch(entry->L);
    TRB_TRY(trb_lua_write_patch(entry, patch));
    operation->body = trb_buffer_text(patch);
    return TRB_OK;
}
