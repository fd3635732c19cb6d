#include "cosmos/connection_string.h"

static trb_status broken(trb_error *error, const char *problem) {
    return TRB_FAIL(error, TRB_CONFIGURATION, "the connection string %s", problem);
}

/* `rest` starts at the opening quote. Inside, a doubled quote stands for one. */
static trb_status take_quoted(trb_text *rest, trb_buffer *out, trb_error *error) {
    char quote = rest->data[0];
    *rest = trb_text_after(*rest, 1);
    for (;;) {
        trb_buffer_add(out, trb_text_cut(rest, quote));
        if (!rest->data) return broken(error, "has a quote that is not closed");
        if (rest->size == 0 || rest->data[0] != quote) break;
        trb_buffer_add_char(out, quote);
        *rest = trb_text_after(*rest, 1);
    }
    if (trb_text_trim(trb_text_cut(rest, ';')).size > 0)
        return broken(error, "has text after a closing quote");
    return TRB_OK;
}

static trb_status take_value(trb_text *rest, trb_buffer *storage, trb_text *value,
                             trb_error *error) {
    size_t start = storage->size;
    *rest = trb_text_trim(*rest);
    if (rest->size > 0 && (rest->data[0] == '"' || rest->data[0] == '\''))
        TRB_TRY(take_quoted(rest, storage, error));
    else trb_buffer_add(storage, trb_text_trim(trb_text_cut(rest, ';')));
    *value = trb_text_after(trb_buffer_text(storage), start);
    return TRB_OK;
}

static trb_status assign(trb_connection_string *parsed, trb_text name, trb_text value,
                         trb_error *error) {
    if (trb_text_equal_folded(name, TRB_TEXT("AccountEndpoint"))) {
        parsed->endpoint = value;
    } else if (trb_text_equal_folded(name, TRB_TEXT("AccountKey"))) {
        parsed->key = value;
    } else if (trb_text_equal_folded(name, TRB_TEXT("DisableServerCertificateValidation"))) {
        parsed->skip_verification = trb_text_equal_folded(value, TRB_TEXT("true"));
        if (!parsed->skip_verification && value.size > 0 &&
            !trb_text_equal_folded(value, TRB_TEXT("false")))
            return broken(error,
                          "has a DisableServerCertificateValidation that is not True or False");
    }
    return TRB_OK;
}

/* docker's --env-file, among others, leaves the quotes of a .env file in the value. */
static trb_text unquoted(trb_text text) {
    bool is_quoted = text.size >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                     text.data[text.size - 1] == text.data[0];
    return is_quoted ? trb_text_trim((trb_text){text.data + 1, text.size - 2}) : text;
}

static bool is_bare_url(trb_text text) {
    return !trb_text_has(text, '=') && (trb_text_starts_folded(text, TRB_TEXT("https://")) ||
                                        trb_text_starts_folded(text, TRB_TEXT("http://")));
}

trb_status trb_connection_string_parse(trb_text text, trb_connection_string *parsed,
                                       trb_error *error) {
    *parsed = (trb_connection_string){0};
    /* The values never outgrow the text, so the storage never moves. */
    if (!trb_buffer_reserve(&parsed->storage, text.size)) return TRB_OUT_OF_MEMORY(error);
    /* A string read from a file may bring the file's byte-order mark. */
    if (trb_text_starts_folded(text, TRB_TEXT("\xEF\xBB\xBF"))) text = trb_text_after(text, 3);

    text = unquoted(trb_text_trim(text));
    if (trb_text_starts_folded(text, TRB_TEXT("@Microsoft.KeyVault(")))
        return broken(error, "is a Key Vault reference that App Service has not resolved: see that "
                             "the app's identity may read the secret");
    if (is_bare_url(text)) {
        parsed->endpoint = trb_text_cut(&text, ';');
        return TRB_OK;
    }
    while ((text = trb_text_trim(text)).size > 0) {
        if (text.data[0] == ';') {
            text = trb_text_after(text, 1);
            continue;
        }
        trb_text name = trb_text_trim(trb_text_cut(&text, '='));
        if (!text.data || trb_text_has(name, ';'))
            return broken(error, "has a part that is not Name=value");
        trb_text value;
        TRB_TRY(take_value(&text, &parsed->storage, &value, error));
        TRB_TRY(assign(parsed, name, value, error));
    }
    if (parsed->endpoint.size == 0) return broken(error, "has no AccountEndpoint");
    if (parsed->key.data && parsed->key.size == 0)
        return broken(error, "has no AccountKey: it is empty");
    return TRB_OK;
}

void trb_connection_string_wipe(trb_connection_string *parsed) {
    trb_buffer_wipe(&parsed->storage);
    *parsed = (trb_connection_string){0};
}
