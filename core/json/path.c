#include "json/path.h"

#include <stdio.h>

trb_status trb_json_path_fail(const trb_json_path *path, trb_status code, const char *problem,
                              trb_error *error) {
    char text[400] = "$";
    for (int i = 0; i < path->depth; i++) {
        size_t used = strlen(text);
        if (path->steps[i].name.data)
            (void)snprintf(text + used, sizeof text - used, ".%.*s", TRB_SHOW(path->steps[i].name));
        else (void)snprintf(text + used, sizeof text - used, "[%zu]", path->steps[i].position);
    }
    return TRB_FAIL(error, code, "%s, at %s", problem, text);
}
