/* The certificates that a connection trusts, parsed once. libcurl would parse them for each new
 * socket, and a system's bundle takes longer than a frame. */
#ifndef TRB_TRUST_H
#define TRB_TRUST_H

#include <curl/curl.h>
#include <openssl/types.h>

#include <stdbool.h>

/* Zero-initialized is not yet loaded. */
typedef struct {
    X509_STORE *store;
} trb_trust;

/* Loads `ca_file` alone; or without one, all that the curl program would trust. */
bool trb_trust_load(trb_trust *trust, const char *ca_file);

/* The trust outlives the handle's use. */
bool trb_trust_apply(const trb_trust *trust, const char *ca_file, CURL *easy);

void trb_trust_free(trb_trust *trust);

#endif
