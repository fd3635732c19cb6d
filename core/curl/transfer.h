/* One libcurl easy handle, which carries one request at a time. */
#ifndef TRB_TRANSFER_H
#define TRB_TRANSFER_H

#include "curl/trust.h"
#include "http/message.h"

/* The strings are optional. An empty `proxy` means none, whatever the environment says. */
typedef struct {
    bool verify_tls;
    const char *ca_file;
    const char *proxy;
} trb_connection_options;

typedef struct trb_transfer trb_transfer;

/* Initializes libcurl, which counts such calls. It is never shut down: the host may be using it. */
bool trb_curl_init(void);

/* All three outlive the transfer. NULL when memory is short. */
trb_transfer *trb_transfer_new(const trb_connection_options *options, const trb_trust *trust,
                               CURLSH *share);
void trb_transfer_free(trb_transfer *transfer);

/* The request and the reply are borrowed from one call to the other. After NULL, the reply has
 * failed, and the transfer is over. `*arrivals` goes up with each piece of the reply's body. */
CURL *trb_transfer_begin(trb_transfer *transfer, const trb_request *request, trb_reply *reply,
                         size_t *arrivals);
void trb_transfer_end(trb_transfer *transfer, CURLcode result);

#endif
