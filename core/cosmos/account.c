#include "cosmos/account.h"

#include <stdlib.h>

#include "cosmos/connection_string.h"

static trb_status set_up(trb_account *account, const trb_account_options *options,
                         trb_error *error) {
    trb_endpoint endpoint;
    TRB_TRY(trb_endpoint_parse(options->endpoint, options->allow_http, &endpoint, error));
    TRB_TRY(trb_credential_init(&account->credential, options->credential, options->secret, error));
    TRB_TRY(trb_regions_init(&account->regions, &endpoint, options->allow_http,
                             options->preferred_regions, options->preferred_region_count, error));
    account->regions.is_needed_for_hedges = options->hedges;
    return TRB_OK;
}

static trb_status set_up_from_string(trb_account *account, trb_account_options options,
                                     trb_error *error) {
    trb_connection_string parsed;
    trb_status status = trb_connection_string_parse(options.connection_string, &parsed, error);
    if (status == TRB_OK && parsed.key.data && options.has_credential)
        status = TRB_FAIL(error, TRB_CONFIGURATION,
                          "the connection string has its own key: give it, or another credential");
    if (status == TRB_OK && parsed.key.data) {
        /* .NET also takes a resource token as the AccountKey. */
        bool is_token = trb_text_starts_folded(parsed.key, TRB_TEXT("type=resource&"));
        options.credential = is_token ? TRB_RESOURCE_TOKEN : TRB_ACCOUNT_KEY;
        options.secret = parsed.key;
    }
    if (status == TRB_OK) {
        options.endpoint = parsed.endpoint;
        account->skip_verification = parsed.skip_verification;
        status = set_up(account, &options, error);
    }
    trb_connection_string_wipe(&parsed);
    return status;
}

trb_status trb_account_new(const trb_account_options *options, trb_account **account,
                           trb_error *error) {
    trb_account *made = calloc(1, sizeof *made);
    if (!made) return TRB_OUT_OF_MEMORY(error);
    made->references = 1;
    trb_status status = options->connection_string.data ? set_up_from_string(made, *options, error)
                                                        : set_up(made, options, error);
    if (status == TRB_OK) *account = made;
    else trb_account_release(made);
    return status;
}

void trb_account_retain(trb_account *account) { account->references++; }

void trb_account_close(trb_account *account) {
    account->closed = true;
    trb_credential_wipe(&account->credential);
    for (size_t i = 0; i < TRB_KEPT_BUFFERS; i++) trb_buffer_wipe(&account->kept[i]);
    trb_spares_free(&account->spares);
}

void trb_account_release(trb_account *account) {
    if (!account || --account->references > 0) return;
    trb_account_close(account);
    while (account->containers) {
        trb_container *first = account->containers;
        account->containers = first->next;
        trb_container_free(first);
    }
    trb_regions_free(&account->regions);
    free(account);
}

trb_status trb_account_container(trb_account *account, trb_text database_id, trb_text id,
                                 trb_container **container, trb_error *error) {
    for (trb_container *known = account->containers; known; known = known->next) {
        if (trb_text_equal(trb_buffer_text(&known->id), id) &&
            trb_text_equal(trb_buffer_text(&known->database_id), database_id)) {
            *container = known;
            return TRB_OK;
        }
    }
    TRB_TRY(trb_container_new(database_id, id, container, error));
    (*container)->next = account->containers;
    account->containers = *container;
    return TRB_OK;
}
