#include "cosmos/initializer.h"

#include <stdlib.h>

#include "cosmos/partition_key.h"
#include "json/writer.h"

enum { SETTLING_SECONDS = 5 };

struct trb_initializer {
    trb_exchange *exchange;
    trb_layout layout; /* its text points into `storage` */
    trb_buffer storage;
    bool database_seen;
    bool container_seen;
    bool finished;
};

static void add_container_body(trb_buffer *body, const trb_layout *layout) {
    trb_buffer_add_string(body, "{\"id\":");
    trb_json_add_string(body, trb_buffer_text(&layout->container->id));
    trb_buffer_add_string(body, ",\"partitionKey\":");
    trb_key_paths_add_definition(body, layout->partition_key_path);
    if (layout->unindexed_path.size > 0) {
        trb_buffer_add_string(
            body, ",\"indexingPolicy\":{\"indexingMode\":\"consistent\",\"automatic\":true,"
                  "\"includedPaths\":[{\"path\":\"/*\"}],\"excludedPaths\":[{\"path\":");
        trb_json_add_string(body, layout->unindexed_path);
        trb_buffer_add_string(body, "}]}");
    }
    if (layout->policies.size > sizeof "{}" - 1) {
        trb_buffer_add_char(body, ',');
        trb_buffer_add(body, (trb_text){layout->policies.data + 1, layout->policies.size - 2});
    }
    if (layout->default_ttl != 0) {
        trb_buffer_add_string(body, ",\"defaultTtl\":");
        trb_buffer_add_integer(body, layout->default_ttl);
    }
    trb_buffer_add_char(body, '}');
}

static trb_status begin(trb_initializer *initializer, trb_operation_kind kind, double now,
                        trb_error *error) {
    const trb_layout *layout = &initializer->layout;
    trb_operation operation = {.kind = kind,
                               .container = layout->container,
                               .database_id = layout->database_id,
                               .headers = layout->headers};
    trb_buffer *body = trb_exchange_body(initializer->exchange, 0);
    if (kind == TRB_CREATE_CONTAINER) {
        add_container_body(body, layout);
        operation.throughput = layout->throughput;
    } else if (kind == TRB_CREATE_DATABASE) {
        trb_buffer_add_string(body, "{\"id\":");
        trb_json_add_string(body, layout->database_id);
        trb_buffer_add_char(body, '}');
        operation.throughput = layout->container ? 0 : layout->throughput;
    }
    return trb_exchange_begin(initializer->exchange, &operation, now, error);
}

static trb_status check(const trb_layout *layout, trb_error *error) {
    if (layout->container) TRB_TRY(trb_key_paths_check(layout->partition_key_path, error));
    if (layout->default_ttl < -1 || layout->default_ttl > INT32_MAX)
        return TRB_FAIL(error, TRB_ARGUMENT, "default_ttl is -1, or from 1 to 2147483647 seconds");
    if (layout->throughput < 0)
        return TRB_FAIL(error, TRB_ARGUMENT, "throughput is a positive number of request units");
    return TRB_OK;
}

static trb_status keep_layout(trb_initializer *initializer, const trb_layout *layout,
                              trb_error *error) {
    trb_layout *kept = &initializer->layout;
    *kept = *layout;
    if (kept->container) kept->database_id = trb_buffer_text(&kept->container->database_id);
    trb_text *texts[] = {&kept->database_id, &kept->partition_key_path, &kept->unindexed_path,
                         &kept->policies, &kept->headers};
    size_t size = 0;
    for (size_t i = 0; i < TRB_COUNT(texts); i++) size += texts[i]->size;
    if (!trb_buffer_reserve(&initializer->storage, size)) return TRB_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < TRB_COUNT(texts); i++) {
        const char *copy = initializer->storage.data + initializer->storage.size;
        trb_buffer_add(&initializer->storage, *texts[i]);
        texts[i]->data = copy;
    }
    return TRB_OK;
}

trb_status trb_initializer_new(trb_exchange *exchange, const trb_layout *layout, double now,
                               trb_initializer **initializer, trb_error *error) {
    TRB_TRY(check(layout, error));
    trb_initializer *made = calloc(1, sizeof *made);
    if (!made) return TRB_OUT_OF_MEMORY(error);
    made->exchange = exchange;
    trb_status status = keep_layout(made, layout, error);
    if (status == TRB_OK)
        status =
            begin(made, layout->container ? TRB_READ_CONTAINER : TRB_READ_DATABASE, now, error);
    if (status == TRB_OK) *initializer = made;
    else trb_initializer_free(made);
    return status;
}

void trb_initializer_free(trb_initializer *initializer) {
    if (!initializer) return;
    trb_buffer_free(&initializer->storage);
    free(initializer);
}

static void verify_key_path(const trb_layout *layout, trb_error *error) {
    trb_text found = trb_buffer_text(&layout->container->key_paths);
    if (!trb_text_equal(found, layout->partition_key_path))
        trb_error_set(error, TRB_INVALID_OPERATION,
                      "the container '%.*s' has the partition key path '%.*s', not '%.*s'. It was "
                      "left as it is: name another container",
                      TRB_SHOW(trb_buffer_text(&layout->container->id)), TRB_SHOW(found),
                      TRB_SHOW(layout->partition_key_path));
}

/* These two give the operation that follows the one just finished; false when there is none. */
static bool after_database(trb_initializer *initializer, trb_outcome *outcome,
                           trb_operation_kind *next) {
    if (outcome->kind == TRB_READ_DATABASE && outcome->error.code == TRB_NOT_FOUND) {
        *next = TRB_CREATE_DATABASE;
        return initializer->layout.create_database;
    }
    /* Whether another host won, or our own first attempt did, the database is there. */
    if (outcome->status == 409) outcome->error.code = TRB_OK;
    initializer->database_seen = outcome->error.code == TRB_OK;
    *next = TRB_CREATE_CONTAINER;
    return initializer->database_seen && initializer->layout.container;
}

static bool after_container(trb_initializer *initializer, trb_outcome *outcome, double now,
                            trb_operation_kind *next) {
    const trb_layout *layout = &initializer->layout;
    bool creating = outcome->kind == TRB_CREATE_CONTAINER;
    if (creating && (outcome->status == 409 || outcome->error.code == TRB_OK)) {
        initializer->container_seen = true;
        layout->container->settling_until = now + SETTLING_SECONDS;
    }
    if (outcome->error.code == TRB_OK) {
        verify_key_path(layout, &outcome->error);
        return false;
    }
    if (creating) {
        *next = TRB_READ_CONTAINER;
        return outcome->status == 409;
    }
    *next = layout->create_database && !initializer->database_seen ? TRB_READ_DATABASE
                                                                   : TRB_CREATE_CONTAINER;
    return outcome->error.code == TRB_NOT_FOUND && layout->create_container &&
           !initializer->container_seen;
}

trb_step trb_initializer_advance(trb_initializer *initializer, trb_time now) {
    for (;;) {
        trb_step step = trb_exchange_advance(initializer->exchange, now);
        if (step.action != TRB_FINISH || initializer->finished) return step;

        trb_outcome *outcome = trb_exchange_outcome(initializer->exchange);
        trb_operation_kind next;
        bool goes_on = trb_operations[outcome->kind].resource == TRB_DATABASE
                           ? after_database(initializer, outcome, &next)
                           : after_container(initializer, outcome, now.monotonic, &next);
        initializer->finished =
            !goes_on || begin(initializer, next, now.monotonic, &outcome->error) != TRB_OK;
    }
}
