/* The raw material of configuration: a settings file's values, and the environment. Both come as a
 * list of names and values in turn, in their source's order. */
#include <iconv.h>

#include "binding/module.h"
#include "binding/values.h"
#include "json/settings.h"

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

static void append_setting(void *context, trb_text name, trb_text value) {
    append(context, 2, name);
    append(context, 2, value);
}

static int parse_settings(lua_State *L) {
    trb_error error;
    trb_text text = trb_lua_check_text(L, 1);
    lua_settop(L, 1);
    lua_newtable(L);
    TRB_LUA_TRY(to_utf8(&text, trb_lua_push_scratch(L), &error));
    if (trb_text_has(text, '\0'))
        TRB_LUA_TRY(TRB_FAIL(
            &error, TRB_FORMAT,
            "the file has NUL bytes, as UTF-16 does, and no byte-order mark: save it as UTF-8"));
    TRB_LUA_TRY(trb_settings_read(text, trb_lua_push_scratch(L), append_setting, L, &error));
    trb_lua_free_all_scratch(L, 3);
    lua_settop(L, 2);
    return 1;
}

void trb_lua_open_settings(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"environment", environment}, {"parse_settings", parse_settings}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
