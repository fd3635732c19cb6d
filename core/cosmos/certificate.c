#include "cosmos/certificate.h"

#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/rsa.h>

typedef struct {
    const char *text;
    bool was_needed;
} password_source;

/* Without a callback, OpenSSL would prompt at the terminal. */
static int give_password(char *room, int capacity, int is_writing, void *context) {
    password_source *password = context;
    trb_text text = trb_text_of(password->text);
    (void)is_writing;
    password->was_needed = true;
    if (!text.data || text.size > (size_t)capacity) return -1;
    memcpy(room, text.data, text.size);
    return (int)text.size;
}

static trb_status refuse_password(const char *password, trb_error *error) {
    return TRB_FAIL(error, TRB_CONFIGURATION, "%s",
                    password
                        ? "the password is wrong"
                        : "it needs a password: set AZURE_CLIENT_CERTIFICATE_PASSWORD, or give "
                          "the option certificate_password");
}

static trb_status read_pem(trb_certificate *certificate, BIO *file, const char *password,
                           trb_error *error) {
    password_source source = {password, false};
    certificate->key = PEM_read_bio_PrivateKey(file, NULL, give_password, &source);
    if (!certificate->key && source.was_needed) return refuse_password(password, error);
    (void)BIO_reset(file);
    X509 *next;
    while ((next = PEM_read_bio_X509(file, NULL, give_password, &source))) {
        if (sk_X509_push(certificate->chain, next) > 0) continue;
        X509_free(next);
        return TRB_OUT_OF_MEMORY(error);
    }
    return TRB_OK;
}

static trb_status explain_pkcs12(const char *password, trb_error *error) {
    unsigned long problem = ERR_peek_last_error();
    if (ERR_GET_LIB(problem) == ERR_LIB_PKCS12 &&
        ERR_GET_REASON(problem) == PKCS12_R_MAC_VERIFY_FAILURE)
        return refuse_password(password, error);
    return TRB_FAIL(error, TRB_CONFIGURATION,
                    "OpenSSL cannot decrypt it, probably because of an old cipher such as RC2: "
                    "convert it with `openssl pkcs12 -legacy -in OLD -out NEW.pem`");
}

static trb_status read_pkcs12(trb_certificate *certificate, BIO *file, const char *password,
                              trb_error *error) {
    PKCS12 *archive = d2i_PKCS12_bio(file, NULL);
    if (!archive)
        return TRB_FAIL(error, TRB_CONFIGURATION,
                        "it is not PEM or PKCS#12 (.pfx), whole and with the private key");
    X509 *own = NULL;
    bool parsed = PKCS12_parse(archive, password, &certificate->key, &own, &certificate->chain);
    trb_status status = parsed ? TRB_OK : explain_pkcs12(password, error);
    PKCS12_free(archive);
    if (!own || sk_X509_unshift(certificate->chain, own) > 0) return status;
    X509_free(own);
    return TRB_OUT_OF_MEMORY(error);
}

/* Tools write a chain in either direction. */
static trb_status put_own_first(trb_certificate *certificate, trb_error *error) {
    STACK_OF(X509) *chain = certificate->chain;
    if (!certificate->key)
        return TRB_FAIL(error, TRB_CONFIGURATION,
                        "it has no private key that can be read: the key and the certificate go in "
                        "one file");
    if (!EVP_PKEY_is_a(certificate->key, "RSA"))
        return TRB_FAIL(error, TRB_CONFIGURATION, "its key is not RSA, which Entra ID requires");
    for (int i = 0; i < sk_X509_num(chain); i++) {
        X509 *own = sk_X509_value(chain, i);
        if (X509_check_private_key(own, certificate->key) != 1) continue;
        (void)sk_X509_set(chain, i, sk_X509_value(chain, 0));
        (void)sk_X509_set(chain, 0, own);
        return TRB_OK;
    }
    return TRB_FAIL(error, TRB_CONFIGURATION, "it has no certificate that matches its private key");
}

trb_status trb_certificate_read(trb_certificate *certificate, trb_text file, const char *password,
                                trb_error *error) {
    /* The host shares this thread's queue of OpenSSL errors, and would take ours for its own. */
    ERR_set_mark();
    BIO *bytes = file.size <= INT_MAX ? BIO_new_mem_buf(file.data, (int)file.size) : NULL;
    certificate->chain = sk_X509_new_null();
    trb_status status;
    if (!bytes || !certificate->chain) status = TRB_OUT_OF_MEMORY(error);
    else if (trb_text_starts_folded(file, TRB_TEXT("-----BEGIN ")))
        status = read_pem(certificate, bytes, password, error);
    else status = read_pkcs12(certificate, bytes, password, error);
    if (status == TRB_OK) status = put_own_first(certificate, error);
    BIO_free(bytes);
    ERR_pop_to_mark();
    return status;
}

void trb_certificate_free(trb_certificate *certificate) {
    EVP_PKEY_free(certificate->key);
    sk_X509_pop_free(certificate->chain, X509_free);
    *certificate = (trb_certificate){0};
}

void trb_certificate_add_der(const trb_certificate *certificate, int position, trb_buffer *out) {
    unsigned char *der = NULL;
    int size = i2d_X509(sk_X509_value(certificate->chain, position), &der);
    if (size > 0) trb_buffer_add(out, (trb_text){(char *)der, (size_t)size});
    else out->failed = true;
    OPENSSL_free(der);
}

void trb_certificate_add_thumbprint(const trb_certificate *certificate, trb_buffer *out) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size;
    if (X509_digest(sk_X509_value(certificate->chain, 0), EVP_sha256(), digest, &size))
        trb_buffer_add(out, (trb_text){(char *)digest, size});
    else out->failed = true;
}

trb_status trb_certificate_sign(const trb_certificate *certificate, trb_text text, trb_buffer *out,
                                trb_error *error) {
    size_t size = (size_t)EVP_PKEY_get_size(certificate->key);
    unsigned char *room = (unsigned char *)trb_buffer_reserve(out, size);
    if (!room) return TRB_OUT_OF_MEMORY(error);
    ERR_set_mark();
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *padding = NULL;
    bool is_signed =
        context &&
        EVP_DigestSignInit(context, &padding, EVP_sha256(), NULL, certificate->key) > 0 &&
        EVP_PKEY_CTX_set_rsa_padding(padding, RSA_PKCS1_PSS_PADDING) > 0 &&
        EVP_PKEY_CTX_set_rsa_pss_saltlen(padding, RSA_PSS_SALTLEN_DIGEST) > 0 &&
        EVP_DigestSign(context, room, &size, (const unsigned char *)text.data, text.size) > 0;
    EVP_MD_CTX_free(context);
    ERR_pop_to_mark();
    if (!is_signed)
        return TRB_FAIL(error, TRB_CONFIGURATION,
                        "OpenSSL could not sign with the certificate's key: it may be too short");
    out->size += size;
    return TRB_OK;
}
