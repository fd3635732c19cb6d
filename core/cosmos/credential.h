/* The Authorization header: an account key's signature, a resource token, or an Entra ID token. */
#ifndef TRB_CREDENTIAL_H
#define TRB_CREDENTIAL_H

#include <openssl/types.h>

#include "http/date.h"
#include "support/buffer.h"

typedef enum { TRB_ACCOUNT_KEY, TRB_RESOURCE_TOKEN, TRB_ENTRA_TOKEN } trb_credential_kind;

/* A signature covers no partition key and no body, so within one second it serves every write to a
 * container, and every read of one version. */
typedef struct {
    trb_buffer text;
    trb_buffer header;
} trb_signature;

typedef struct {
    trb_credential_kind kind;
    bool is_renewable; /* it is given its secret later, and again after a refusal */
    trb_buffer secret; /* the decoded key, or the token */
    EVP_MAC_CTX *hmac;
    trb_signature last[2]; /* of a GET, and of any other method */
    int64_t refresh_at;    /* Entra ID, in Unix seconds */
    int64_t expires_at;
    bool is_rejected; /* by the service. Its owner replaces it, or clears this to go on with it */
    unsigned generation; /* counts tokens, so that a late 401 does not discard a newer one */
    int64_t dated_at;
    char date[TRB_DATE_SIZE + 1];
} trb_credential;

/* What a signature covers. The link is not percent-encoded. */
typedef struct {
    trb_text method;
    trb_text resource_type;
    trb_text link;
    trb_text date;
} trb_signed_fields;

/* Without a secret it is renewable. Call trb_credential_wipe whatever the result. */
trb_status trb_credential_init(trb_credential *credential, trb_credential_kind kind,
                               trb_text secret, trb_error *error);
void trb_credential_wipe(trb_credential *credential);

/* `refresh_in` is how many seconds its issuer wants it kept, or 0. */
trb_status trb_credential_set_token(trb_credential *credential, trb_text token, int64_t expires_at,
                                    int64_t refresh_in, int64_t now, trb_error *error);
trb_status trb_credential_set_key(trb_credential *credential, trb_text key, trb_error *error);

/* An Entra token is due some minutes before it expires, or at half of a life of over two hours.
 * Others are never due. */
bool trb_credential_is_due(const trb_credential *credential, int64_t now);
bool trb_credential_is_usable(const trb_credential *credential, int64_t now);

/* Notes that the service refused the secret of that generation. */
void trb_credential_reject(trb_credential *credential, unsigned generation);

/* Adds the header's value. */
void trb_credential_authorize(trb_credential *credential, const trb_signed_fields *fields,
                              trb_buffer *out);

/* Overwrites every signature or token in `message`, in case a server has echoed one. */
void trb_credential_redact(const trb_credential *credential, char *message);

/* "Thu, 27 Apr 2017 00:51:12 GMT", in any locale. It is valid until the next call. */
trb_text trb_credential_date(trb_credential *credential, int64_t unix_seconds);

#endif
