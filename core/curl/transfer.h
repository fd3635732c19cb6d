/* One libcurl easy handle, which carries one request at a time and keeps its connections. */
#ifndef TRB_TRANSFER_H
#define TRB_TRANSFER_H

#include <curl/curl.h>

#include "http/message.h"

/* The strings are optional, and are copied. */
typedef struct {
    bool verify_tls;
    const char *ca_file;
    const char *proxy;
} trb_connection_options;

typedef struct trb_transfer trb_transfer;

/* Initializes libcurl, which counts such calls. It is never shut down: the host may be using it. */
bool trb_curl_init(void);

/* NULL when memory is short. */
trb_transfer *trb_transfer_new(void);
void trb_transfer_free(trb_transfer *transfer);

/* Sends `request` and fills `reply`, blocking until that is done. */
void trb_transfer_perform(trb_transfer *transfer, const trb_connection_options *options,
                          const trb_request *request, trb_reply *reply);

/* The two halves of trb_transfer_perform, for the multi interface. The request and the reply are
 * borrowed from one to the other. After NULL, the reply has failed. */
CURL *trb_transfer_begin(trb_transfer *transfer, const trb_connection_options *options,
                         const trb_request *request, trb_reply *reply);
void trb_transfer_end(trb_transfer *transfer, CURLcode result);

#endif
