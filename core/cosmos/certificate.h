/* An application's certificate and RSA key, which sign what it asserts to Entra ID. */
#ifndef TRB_CERTIFICATE_H
#define TRB_CERTIFICATE_H

#include <openssl/x509.h>

#include "support/buffer.h"

/* Zero-initialized is empty. It owns both fields. */
typedef struct {
    EVP_PKEY *key;
    STACK_OF(X509) * chain; /* the key's own certificate comes first */
} trb_certificate;

/* Reads PEM or PKCS#12 into an empty certificate. `password` may be NULL, and nobody is prompted.
 * Call trb_certificate_free whatever the result. */
trb_status trb_certificate_read(trb_certificate *certificate, trb_text file, const char *password,
                                trb_error *error);
void trb_certificate_free(trb_certificate *certificate);

/* Each adds bytes to `out`, or marks it as failed. */
void trb_certificate_add_der(const trb_certificate *certificate, int position, trb_buffer *out);
void trb_certificate_add_thumbprint(const trb_certificate *certificate, trb_buffer *out);

/* Adds the signature that JSON Web Tokens call PS256. */
trb_status trb_certificate_sign(const trb_certificate *certificate, trb_text text, trb_buffer *out,
                                trb_error *error);

#endif
