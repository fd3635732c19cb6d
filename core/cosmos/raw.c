#include "cosmos/raw.h"

static const char *find_method(trb_text name) {
    static const char *const methods[] = {"GET", "POST", "PUT", "PATCH", "DELETE"};
    for (size_t i = 0; i < TRB_COUNT(methods); i++)
        if (trb_text_equal(name, trb_text_of(methods[i]))) return methods[i];
    return NULL;
}

static bool is_type(trb_text segment) {
    for (size_t i = 0; i < segment.size; i++)
        if (segment.data[i] < 'a' || segment.data[i] > 'z') return false;
    return segment.size > 0;
}

/* A last '/' is refused as an empty id: the request would go to the whole feed in its place. */
static trb_status check_path(trb_text path, trb_error *error) {
    for (trb_text rest = path; rest.data;) {
        if (!is_type(trb_text_cut(&rest, '/')))
            return TRB_FAIL(error, TRB_ARGUMENT,
                            "a path alternates types and ids, as in /dbs/ID/colls, and has no "
                            "host, query or last '/'");
        const char *problem =
            rest.data ? trb_resource_find_problem(TRB_ITEM, trb_text_cut(&rest, '/')) : NULL;
        if (problem) return TRB_FAIL(error, TRB_ARGUMENT, "an id in the path %s", problem);
    }
    return TRB_OK;
}

trb_text trb_raw_resource_type(trb_text path) {
    trb_text type = TRB_TEXT("");
    while (path.size > 0) {
        type = trb_text_cut(&path, '/');
        if (path.data) trb_text_cut(&path, '/');
    }
    return type;
}

/* A feed is signed with its parent's link. An offer has no name, and is signed with its id in lower
 * case. */
static void add_link(trb_buffer *link, trb_text path) {
    trb_text type = trb_raw_resource_type(path);
    if (type.size == 0) return;
    size_t before = (size_t)(type.data - path.data);
    if (before + type.size == path.size)
        trb_buffer_add(link, (trb_text){path.data, before > 0 ? before - 1 : 0});
    else if (before == 0 && trb_text_equal(type, TRB_TEXT("offers")))
        for (size_t i = type.size + 1; i < path.size; i++)
            trb_buffer_add_char(link, trb_lower(path.data[i]));
    else trb_buffer_add(link, path);
}

trb_status trb_raw_prepare(const trb_operation *operation, trb_prepared *prepared,
                           trb_error *error) {
    trb_text path = operation->path;
    prepared->method = find_method(operation->method);
    if (!prepared->method)
        return TRB_FAIL(error, TRB_ARGUMENT, "the method is GET, POST, PUT, PATCH or DELETE");
    if (path.size == 0)
        return TRB_FAIL(error, TRB_ARGUMENT, "the path is empty; the account's is /");
    if (path.data[0] == '/') path = trb_text_after(path, 1);
    if (path.size > 0) TRB_TRY(check_path(path, error));
    trb_buffer_clear(&prepared->path);
    trb_buffer_add(&prepared->path, path);
    add_link(&prepared->link, path);
    TRB_TRY(trb_buffer_status(&prepared->path, error));
    return trb_buffer_status(&prepared->link, error);
}
