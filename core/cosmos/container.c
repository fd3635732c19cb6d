#include "cosmos/container.h"

#include <stdlib.h>

#include "cosmos/resource.h"
#include "json/tree.h"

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
    trb_session_clear(&container->session);
    free(container);
}

trb_status trb_container_learn(trb_container *container, trb_text properties, trb_error *error) {
    json_object *tree;
    if (trb_json_tree_parse(properties, &tree, error) != TRB_OK)
        return TRB_FAIL(error, TRB_UNAVAILABLE, "the container's properties could not be read: %s",
                        error->message);

    json_object *key = trb_json_tree_member(tree, "partitionKey");
    json_object *paths = trb_json_tree_member(key, "paths");
    trb_buffer_clear(&container->key_paths);
    for (size_t i = 0; i < trb_json_tree_length(paths); i++) {
        if (i > 0) trb_buffer_add_char(&container->key_paths, ',');
        trb_buffer_add(&container->key_paths,
                       trb_json_tree_text(json_object_array_get_idx(paths, i)));
    }
    /* A container that names no version has version 1. */
    container->hash_version =
        json_object_get_int(trb_json_tree_member(key, "version")) >= 2 ? 2 : 1;
    container->exists = true;
    json_object_put(tree);
    return trb_buffer_status(&container->key_paths, error);
}

void trb_container_forget(trb_container *container) {
    container->exists = false;
    container->hash_version = 0;
    trb_session_clear(&container->session);
}
