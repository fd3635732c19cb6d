/* An accepted endpoint is safe in a URL and a header, and parses to itself. */
#include "cosmos/account.h"
#include "fuzz.h"

FUZZ_TARGET {
    trb_error error;
    trb_account *account;
    trb_endpoint again;
    if (trb_account_new(&(trb_account_options){.connection_string = input}, &account, &error) !=
        TRB_OK)
        return;
    const trb_endpoint *endpoint = &account->regions.given;
    REQUIRE(endpoint->tls || endpoint->loopback);
    REQUIRE(!strpbrk(trb_endpoint_authority(endpoint), "/@?#\\ \r\n"));
    REQUIRE(trb_endpoint_parse(trb_text_of(endpoint->origin), false, &again, &error) == TRB_OK);
    REQUIRE(strcmp(again.origin, endpoint->origin) == 0);
    trb_account_release(account);
}
