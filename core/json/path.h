/* Where a codec is in a value, for its messages. */
#ifndef TRB_JSON_PATH_H
#define TRB_JSON_PATH_H

#include "support/error.h"
#include "json/reader.h"

/* A step without a name is a position in an array. */
typedef struct {
    int depth;
    struct {
        trb_text name;
        size_t position;
    } steps[TRB_JSON_MAX_DEPTH];
} trb_json_path;

/* Fails with "<problem>, at $.a[2].b". */
trb_status trb_json_path_fail(const trb_json_path *path, trb_status code, const char *problem,
                              trb_error *error);

#endif
