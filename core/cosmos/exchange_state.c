#include "cosmos/exchange_state.h"

void trb_exchange_finish(trb_exchange *exchange) {
    trb_outcome *outcome = &exchange->outcome;
    exchange->phase = FINISHED;
    if (outcome->error.code == TRB_OK || !outcome->maybe_applied) return;
    const char *cause = trb_status_names[outcome->error.code];
    outcome->absent = false;
    trb_error_set(
        &outcome->error, TRB_OUTCOME_UNKNOWN,
        "the write may have been applied, since an attempt got no verdict; it ended as %s: %s",
        cause, outcome->error.message);
    outcome->error.reason = cause;
}
