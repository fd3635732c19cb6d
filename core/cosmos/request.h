/* The parts of a request that are new in every attempt: address, date, signature and session. */
#ifndef TRB_REQUEST_H
#define TRB_REQUEST_H

#include "cosmos/credential.h"
#include "cosmos/operation.h"
#include "http/message.h"

/* Fills in the method, URL and headers, for the endpoint that `request` already has. `session` is
 * NULL when there is no container. */
trb_status trb_request_render(trb_request *request, const trb_prepared *prepared,
                              trb_credential *credential, const trb_session *session, int64_t now,
                              trb_error *error);

/* Wipes the headers, which may hold a token. */
void trb_request_free(trb_request *request);

#endif
