/* JSON as a json-c tree, for small texts that are only looked into: settings files, and the
 * service's metadata and errors. */
#ifndef TRB_JSON_TREE_H
#define TRB_JSON_TREE_H

#include <json.h>

#include "support/error.h"
#include "support/text.h"

/* Takes comments and trailing commas. The caller releases `*tree` with json_object_put. A failure
 * is TRB_FORMAT, and names the line. */
trb_status trb_json_tree_parse(trb_text json, json_object **tree, trb_error *error);

/* These take NULL, or a value of another type, and then give NULL, no text and 0. */
json_object *trb_json_tree_member(json_object *object, const char *name);
trb_text trb_json_tree_text(json_object *string);
size_t trb_json_tree_length(json_object *array);

#endif
