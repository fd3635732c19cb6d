#include "json/tree.h"

#include <limits.h>

#include "json/reader.h"

static size_t line_at(trb_text json, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset && i < json.size; i++) line += json.data[i] == '\n';
    return line;
}

trb_status trb_json_tree_parse(trb_text json, json_object **tree, trb_error *error) {
    *tree = NULL;
    if (json.size >= INT_MAX) return TRB_FAIL(error, TRB_FORMAT, "the text is too long");
    json_tokener *tokener = json_tokener_new_ex(TRB_JSON_MAX_DEPTH + 1);
    if (!tokener) return TRB_OUT_OF_MEMORY(error);

    *tree = json_tokener_parse_ex(tokener, json.data, (int)json.size);
    size_t end = json_tokener_get_parse_end(tokener);
    /* A last line break closes a // comment that runs to the end of the text. */
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        *tree = json_tokener_parse_ex(tokener, "\n", 1);
    enum json_tokener_error problem = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (problem == json_tokener_success && end == json.size) return TRB_OK;

    json_object_put(*tree);
    *tree = NULL;
    const char *reason = problem == json_tokener_success    ? "more text follows the value"
                         : problem == json_tokener_continue ? "the text ends early"
                                                            : json_tokener_error_desc(problem);
    return TRB_FAIL(error, TRB_FORMAT, "line %zu: %s", line_at(json, end), reason);
}

json_object *trb_json_tree_member(json_object *object, const char *name) {
    json_object *member = NULL;
    json_object_object_get_ex(object, name, &member);
    return member;
}

trb_text trb_json_tree_text(json_object *string) {
    if (!json_object_is_type(string, json_type_string)) return TRB_NO_TEXT;
    return (trb_text){json_object_get_string(string), (size_t)json_object_get_string_len(string)};
}

size_t trb_json_tree_length(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}
