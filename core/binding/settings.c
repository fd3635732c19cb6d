/* The raw material of configuration: a settings file's values, and the environment. Both come as a
 * list of names and values in turn, in their source's order. */
#include <iconv.h>

#include "binding/module.h"
#include "binding/values.h"
#include "support/utf8.h"
#include "json/tree.h"

#define TREE "tributary.settings_tree"

extern char **environ;

static void append(lua_State *L, int list, trb_text text) {
    lua_pushlstring(L, text.data, text.size);
    lua_rawseti(L, list, (int)lua_rawlen(L, list) + 1);
}

static int environment(lua_State *L) {
    lua_settop(L, 0);
    lua_newtable(L);
    for (char **variable = environ; variable && *variable; variable++) {
        trb_text value = trb_text_of(*variable);
        append(L, 1, trb_text_cut(&value, '='));
        append(L, 1, value.data ? value : TRB_TEXT(""));
    }
    return 1;
}

/* Nested names are joined by ':', and every value is text, as in .NET. A null is empty. */
static void flatten(lua_State *L, int list, json_object *node, trb_buffer *name) {
    size_t parent = name->size;
    if (json_object_is_type(node, json_type_object)) {
        json_object_iter member;
        json_object_object_foreachC (node, member) {
            trb_buffer_add_char(name, ':');
            trb_buffer_add_string(name, member.key);
            flatten(L, list, member.val, name);
            name->size = parent;
        }
    } else if (json_object_is_type(node, json_type_array)) {
        for (size_t i = 0; i < json_object_array_length(node); i++) {
            trb_buffer_add_char(name, ':');
            trb_buffer_add_integer(name, (int64_t)i);
            flatten(L, list, json_object_array_get_idx(node, i), name);
            name->size = parent;
        }
    } else if (!name->failed) {
        append(L, list, trb_text_after(trb_buffer_text(name), 1));
        append(L, list,
               json_object_is_type(node, json_type_string)
                   ? trb_json_tree_text(node)
                   : trb_text_of(node ? json_object_get_string(node) : ""));
    }
}

/* Windows tools save UTF-8 or UTF-16, and say which with a byte-order mark. */
static trb_status to_utf8(trb_text *text, trb_buffer *storage, trb_error *error) {
    if (trb_text_starts_folded(*text, TRB_TEXT("\xEF\xBB\xBF"))) *text = trb_text_after(*text, 3);
    if (!trb_text_starts_folded(*text, TRB_TEXT("\xFF\xFE")) &&
        !trb_text_starts_folded(*text, TRB_TEXT("\xFE\xFF")))
        return TRB_OK;

    size_t room = text->size * 2;
    char *in = (char *)text->data;
    char *out = trb_buffer_reserve(storage, room);
    if (!out) return TRB_OUT_OF_MEMORY(error);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return TRB_FAIL(error, TRB_FORMAT,
                        "this system cannot read UTF-16: save the file as UTF-8");
    size_t result = iconv(converter, &in, &text->size, &out, &room);
    iconv_close(converter);
    *text = trb_text_between(storage->data, out);
    return result == (size_t)-1
               ? TRB_FAIL(error, TRB_FORMAT, "the file starts as UTF-16, and is not")
               : TRB_OK;
}

typedef struct {
    json_object *root;
} tree_box;

static int release_tree(lua_State *L) {
    tree_box *tree = luaL_checkudata(L, 1, TREE);
    json_object_put(tree->root);
    tree->root = NULL;
    return 0;
}

static trb_status parse(trb_text text, trb_buffer *storage, json_object **tree, trb_error *error) {
    TRB_TRY(to_utf8(&text, storage, error));
    if (trb_text_has(text, '\0'))
        return TRB_FAIL(
            error, TRB_FORMAT,
            "the file has NUL bytes, as UTF-16 does, and no byte-order mark: save it as UTF-8");
    TRB_TRY(trb_json_tree_parse(text, tree, error));
    return json_object_is_type(*tree, json_type_object)
               ? TRB_OK
               : TRB_FAIL(error, TRB_FORMAT, "line 1: the settings are not a JSON object");
}

static int parse_settings(lua_State *L) {
    trb_error error;
    trb_text text = trb_lua_check_text(L, 1);
    tree_box *tree = trb_lua_push_object(L, sizeof *tree, TREE);
    TRB_LUA_TRY(parse(text, trb_lua_push_scratch(L), &tree->root, &error));
    trb_buffer *name = trb_lua_push_scratch(L);
    lua_newtable(L);
    flatten(L, lua_gettop(L), tree->root, name);
    TRB_LUA_TRY(trb_buffer_status(name, &error));
    return 1;
}

void trb_lua_open_settings(lua_State *L) {
    static const luaL_Reg tree_methods[] = {{"__gc", release_tree}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"environment", environment}, {"parse_settings", parse_settings}, {NULL, NULL}};
    trb_lua_define_type(L, TREE, tree_methods);
    luaL_setfuncs(L, functions, 0);
}
