#include "cosmos/container.h"

#include <stdlib.h>

#include "cosmos/resource.h"
#include "json/lookup.h"

trb_status trb_container_new(trb_text database_id, trb_text id, trb_container **container,
                             trb_error *error) {
    TRB_TRY(trb_resource_check_id(TRB_DATABASE, database_id, error));
    TRB_TRY(trb_resource_check_id(TRB_CONTAINER, id, error));
    trb_container *made = calloc(1, sizeof *made);
    if (!made) return TRB_OUT_OF_MEMORY(error);
    trb_buffer_add(&made->database_id, database_id);
    trb_buffer_add(&made->id, id);
    if (made->database_id.failed || made->id.failed) {
        trb_container_free(made);
        return TRB_OUT_OF_MEMORY(error);
    }
    *container = made;
    return TRB_OK;
}

void trb_container_free(trb_container *container) {
    if (!container) return;
    trb_buffer_free(&container->database_id);
    trb_buffer_free(&container->id);
    trb_buffer_free(&container->key_paths);
    trb_range_map_free(&container->ranges);
    trb_session_clear(&container->session);
    free(container);
}

void trb_container_start_afresh(trb_container *container) {
    container->unshared_drop |= container->session.ranges != NULL;
    trb_session_clear(&container->session);
    if (container->rid.text[0]) container->former_rid = container->rid;
    container->rid = (trb_rid){{0}};
    container->hash_version = 0;
    container->key_parts = 0;
    trb_range_map_free(&container->ranges);
    container->has_unsigned_tokens = false;
    container->era++;
}

static trb_text text_of(const trb_rid *rid) { return (trb_text){rid->text, strlen(rid->text)}; }

bool trb_rid_read(trb_text text, trb_rid *rid) {
    if (text.size == 0 || text.size >= sizeof rid->text || trb_text_has_control(text)) return false;
    *rid = (trb_rid){{0}};
    memcpy(rid->text, text.data, text.size);
    return true;
}

void trb_container_identify(trb_container *container, trb_text rid) {
    trb_rid another;
    if (trb_text_equal(rid, text_of(&container->rid)) || !trb_rid_read(rid, &another)) return;
    if (container->rid.text[0]) trb_container_start_afresh(container);
    if (trb_text_equal(rid, text_of(&container->former_rid)))
        container->former_rid = (trb_rid){{0}};
    container->has_unsigned_tokens = container->session.ranges != NULL;
    container->rid = another;
}

trb_status trb_container_learn(trb_container *container, trb_text properties, trb_error *error) {
    if (!trb_json_is_valid(properties))
        return TRB_FAIL(error, TRB_UNAVAILABLE, "the container's properties are not JSON");
    trb_buffer *paths = &container->key_paths;
    trb_buffer_clear(paths);
    trb_container_identify(container, trb_json_text(trb_json_member(properties, "_rid"), paths));
    paths->size = container->key_parts = 0;
    trb_text key = trb_json_member(properties, "partitionKey"), path;
    for (trb_json_reader list = trb_json_elements(trb_json_member(key, "paths"));
         trb_json_take(&list, &path);) {
        if (container->key_parts++ > 0) trb_buffer_add_char(paths, ',');
        trb_json_text(path, paths);
    }
    trb_text policy = trb_json_member(properties, "uniqueKeyPolicy");
    container->has_unique_keys = trb_json_count(trb_json_member(policy, "uniqueKeys")) > 0;
    /* A container that names no version has version 1. */
    container->hash_version = trb_json_natural(trb_json_member(key, "version"), 1) >= 2 ? 2 : 1;
    return trb_buffer_status(paths, error);
}

#define RID_LABEL ",rid="

void trb_container_share(trb_container *container, trb_buffer *out) {
    container->unshared_drop = false;
    trb_session_format(&container->session, out);
    if (!container->rid.text[0]) return;
    trb_buffer_add_string(out, RID_LABEL);
    trb_buffer_add_string(out, container->rid.text);
}

/* If the ids differ and ours is the newer after all, the next reply puts that right. */
void trb_container_take_shared(trb_container *container, trb_text shared) {
    const char *label = trb_text_find_folded(shared, TRB_TEXT(RID_LABEL));
    trb_text rid = label ? trb_text_between(label + strlen(RID_LABEL), shared.data + shared.size)
                         : TRB_NO_TEXT;
    if (label ? trb_text_equal(rid, text_of(&container->former_rid)) : container->unshared_drop)
        return;
    trb_container_identify(container, rid);
    container->has_unsigned_tokens |= !label && shared.size > 0;
    trb_session_merge(&container->session, shared);
}
