#include "cosmos/patch.h"

#include "support/utf8.h"
#include "json/writer.h"

const char *const trb_patch_kind_names[TRB_PATCH_KINDS + 1] = {
    "add", "set", "replace", "increment", "remove", "move", NULL};

static void add_operation(trb_buffer *out, const trb_patch_operation *operation) {
    trb_buffer_add_string(out, "{\"op\":\"");
    trb_buffer_add_string(
        out, operation->kind == TRB_INCREMENT ? "incr" : trb_patch_kind_names[operation->kind]);
    trb_buffer_add_string(out, "\",\"path\":");
    trb_json_add_string(out, operation->path);
    if (operation->kind == TRB_MOVE) {
        trb_buffer_add_string(out, ",\"from\":");
        trb_json_add_string(out, operation->from);
    } else if (operation->kind != TRB_REMOVE) {
        trb_buffer_add_string(out, ",\"value\":");
        trb_buffer_add(out, operation->value);
    }
    trb_buffer_add_char(out, '}');
}

static trb_status add_condition(trb_buffer *out, const trb_patch *patch, trb_error *error) {
    trb_text paths[TRB_MAX_PATCH_OPERATIONS];
    trb_predicate predicate = patch->predicate;
    predicate.required_paths = paths;
    predicate.required_path_count = 0;
    for (size_t i = 0; patch->must_exist && i < patch->count; i++)
        if (patch->operations[i].kind == TRB_SET || patch->operations[i].kind == TRB_INCREMENT)
            paths[predicate.required_path_count++] = patch->operations[i].path;

    trb_buffer condition = {0};
    trb_status status = trb_predicate_write(&predicate, &condition, error);
    if (status == TRB_OK && condition.size > 0) {
        trb_buffer_add_string(out, "\"condition\":");
        trb_json_add_string(out, trb_buffer_text(&condition));
        trb_buffer_add_char(out, ',');
    }
    trb_buffer_free(&condition);
    return status;
}

trb_status trb_patch_write(const trb_patch *patch, trb_buffer *out, trb_error *error) {
    if (patch->count == 0 || patch->count > TRB_MAX_PATCH_OPERATIONS)
        return TRB_FAIL(error, TRB_ARGUMENT, "a patch has 1 to %d operations, not %zu",
                        TRB_MAX_PATCH_OPERATIONS, patch->count);
    for (size_t i = 0; i < patch->count; i++)
        if (!trb_utf8_is_valid(patch->operations[i].path) ||
            !trb_utf8_is_valid(patch->operations[i].from))
            return TRB_FAIL(error, TRB_ARGUMENT, "the path of operation %zu is not valid UTF-8",
                            i + 1);

    trb_buffer_add_char(out, '{');
    TRB_TRY(add_condition(out, patch, error));
    trb_buffer_add_string(out, "\"operations\":[");
    for (size_t i = 0; i < patch->count; i++) {
        trb_buffer_add_string(out, i > 0 ? "," : "");
        add_operation(out, &patch->operations[i]);
    }
    trb_buffer_add_string(out, "]}");
    return trb_buffer_status(out, error);
}
