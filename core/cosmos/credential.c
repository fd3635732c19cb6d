#include "cosmos/credential.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "support/base64.h"

enum { EARLY_REFRESH_SECONDS = 300, MAX_TOKEN_BYTES = 32 * 1024, TELLING_SECRET_BYTES = 24 };

/* A token that lives longer than this is renewed at half of its life. The other half then carries
 * the client through an outage of Entra ID. */
enum { LONG_LIFE_SECONDS = 2 * 3600 };

/* Before 3.0.3, OpenSSL does not restart an HMAC unless it is given the key again. */
enum { OPENSSL_RESTARTS_WITHOUT_KEY = 0x30000030 };

static trb_status use_key(trb_credential *credential, trb_text base64, trb_error *error) {
    trb_buffer *key = &credential->secret;
    if (!trb_buffer_reserve(key, base64.size)) return TRB_OUT_OF_MEMORY(error);
    if (!trb_base64_decode(base64, key->data, &key->size) || key->size == 0)
        return TRB_FAIL(error, TRB_CONFIGURATION,
                        "the account key is not base64: copy it again, whole");

    EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
    credential->hmac = algorithm ? EVP_MAC_CTX_new(algorithm) : NULL;
    EVP_MAC_free(algorithm);
    char digest[] = "SHA256";
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                               OSSL_PARAM_construct_end()};
    if (!credential->hmac ||
        !EVP_MAC_init(credential->hmac, (unsigned char *)key->data, key->size, parameters))
        return TRB_FAIL(error, TRB_UNAVAILABLE, "OpenSSL could not set up HMAC-SHA256");
    return TRB_OK;
}

static trb_status use_token(trb_credential *credential, trb_text token, trb_error *error) {
    if (token.size == 0 || token.size > MAX_TOKEN_BYTES || trb_text_has_control(token))
        return TRB_FAIL(error, TRB_ARGUMENT,
                        "the token is empty, is larger than 32 KiB, or has a control character "
                        "such as a line break");
    trb_buffer copy = {0};
    trb_buffer_add(&copy, token);
    TRB_TRY(trb_buffer_status(&copy, error));
    trb_buffer_wipe(&credential->secret);
    credential->secret = copy;
    return TRB_OK;
}

trb_status trb_credential_init(trb_credential *credential, trb_credential_kind kind,
                               trb_text secret, trb_error *error) {
    *credential =
        (trb_credential){.kind = kind, .is_renewable = kind == TRB_ENTRA_TOKEN || !secret.data};
    if (credential->is_renewable) return TRB_OK;
    if (kind == TRB_ACCOUNT_KEY) return use_key(credential, trb_text_trim(secret), error);
    return use_token(credential, secret, error);
}

void trb_credential_wipe(trb_credential *credential) {
    EVP_MAC_CTX_free(credential->hmac);
    credential->hmac = NULL;
    for (size_t i = 0; i < TRB_COUNT(credential->last); i++) {
        trb_buffer_free(&credential->last[i].text);
        trb_buffer_wipe(&credential->last[i].header);
    }
    trb_buffer_wipe(&credential->secret);
}

trb_status trb_credential_set_token(trb_credential *credential, trb_text token, int64_t expires_at,
                                    int64_t refresh_in, int64_t now, trb_error *error) {
    if (expires_at <= now)
        return TRB_FAIL(error, TRB_UNAUTHORIZED,
                        "the token has already expired: its expiry is read as Unix seconds");
    TRB_TRY(use_token(credential, token, error));
    int64_t half_life = (expires_at - now) / 2;
    bool at_half = half_life < EARLY_REFRESH_SECONDS || expires_at - now > LONG_LIFE_SECONDS;
    credential->refresh_at = expires_at - (at_half ? half_life : EARLY_REFRESH_SECONDS);
    if (refresh_in > 0 && refresh_in < credential->refresh_at - now)
        credential->refresh_at = now + refresh_in;
    credential->expires_at = expires_at;
    credential->is_rejected = false;
    credential->generation++;
    return TRB_OK;
}

trb_status trb_credential_set_key(trb_credential *credential, trb_text key, trb_error *error) {
    trb_credential_wipe(credential);
    credential->expires_at = 0;
    credential->is_rejected = false;
    TRB_TRY(use_key(credential, trb_text_trim(key), error));
    credential->expires_at = INT64_MAX;
    credential->generation++;
    return TRB_OK;
}

bool trb_credential_is_due(const trb_credential *credential, int64_t now) {
    return credential->kind == TRB_ENTRA_TOKEN && now >= credential->refresh_at;
}

bool trb_credential_is_usable(const trb_credential *credential, int64_t now) {
    return !credential->is_renewable || (now < credential->expires_at && !credential->is_rejected);
}

void trb_credential_reject(trb_credential *credential, unsigned generation) {
    if (generation == credential->generation) credential->is_rejected = true;
}

static void add_lower_line(trb_buffer *out, trb_text text) {
    size_t start = out->size;
    trb_buffer_add(out, text);
    for (size_t i = start; i < out->size; i++) out->data[i] = trb_lower(out->data[i]);
    trb_buffer_add_char(out, '\n');
}

static bool sign(trb_credential *credential, trb_text text,
                 unsigned char mac[SHA256_DIGEST_LENGTH]) {
    trb_text key = OpenSSL_version_num() < OPENSSL_RESTARTS_WITHOUT_KEY
                       ? trb_buffer_text(&credential->secret)
                       : TRB_NO_TEXT;
    size_t size;
    return credential->hmac &&
           EVP_MAC_init(credential->hmac, (const unsigned char *)key.data, key.size, NULL) &&
           EVP_MAC_update(credential->hmac, (const unsigned char *)text.data, text.size) &&
           EVP_MAC_final(credential->hmac, mac, &size, SHA256_DIGEST_LENGTH);
}

static void renew(trb_credential *credential, trb_signature *signature, trb_text text) {
    unsigned char mac[SHA256_DIGEST_LENGTH];
    char base64[2 * sizeof mac];
    trb_buffer_clear(&signature->text);
    trb_buffer_clear(&signature->header);
    signature->header.failed = !sign(credential, text, mac);
    if (signature->header.failed) return;
    size_t size = (size_t)EVP_EncodeBlock((unsigned char *)base64, mac, sizeof mac);
    trb_buffer_add_string(&signature->header, "type%3Dmaster%26ver%3D1.0%26sig%3D");
    trb_buffer_add_escaped(&signature->header, (trb_text){base64, size}, "");
    if (!signature->header.failed) trb_buffer_add(&signature->text, text);
}

/* The text to sign is laid out at the end of `out`, and then gives way to its signature. */
static void add_signature(trb_credential *credential, const trb_signed_fields *fields,
                          trb_buffer *out) {
    size_t start = out->size;
    add_lower_line(out, fields->method);
    add_lower_line(out, fields->resource_type);
    trb_buffer_add(out, fields->link);
    trb_buffer_add_char(out, '\n');
    add_lower_line(out, fields->date);
    trb_buffer_add_char(out, '\n');
    if (out->failed) return;

    trb_text text = trb_text_after(trb_buffer_text(out), start);
    trb_signature *last = &credential->last[fields->method.data[0] != 'G'];
    if (!trb_text_equal(text, trb_buffer_text(&last->text))) renew(credential, last, text);
    out->size = start;
    out->failed = last->header.failed;
    trb_buffer_add(out, trb_buffer_text(&last->header));
}

void trb_credential_authorize(trb_credential *credential, const trb_signed_fields *fields,
                              trb_buffer *out) {
    if (credential->kind == TRB_ACCOUNT_KEY) {
        add_signature(credential, fields, out);
        return;
    }
    if (credential->kind == TRB_ENTRA_TOKEN)
        trb_buffer_add_string(out, "type%3Daad%26ver%3D1.0%26sig%3D");
    trb_buffer_add_escaped(out, trb_buffer_text(&credential->secret), "");
}

/* Overwrites the rest of each word that contains `marker`, from `kept` bytes into the marker. */
static void mask_from(char *message, trb_text marker, size_t kept) {
    const char *found;
    while (marker.size > 0 && (found = trb_text_find_folded(trb_text_of(message), marker))) {
        message += (size_t)(found - message) + kept;
        size_t size = strcspn(message, " \"'");
        memset(message, '*', size);
        message += size > 0 ? size : *message != '\0';
    }
}

void trb_credential_redact(const trb_credential *credential, char *message) {
    mask_from(message, TRB_TEXT("sig="), strlen("sig="));
    mask_from(message, TRB_TEXT("sig%3D"), strlen("sig%3D"));
    if (credential->kind == TRB_ACCOUNT_KEY) return;
    /* The token's start is enough, and also finds one that the message has cut short. */
    trb_text start = trb_buffer_text(&credential->secret);
    if (start.size > TELLING_SECRET_BYTES) start.size = TELLING_SECRET_BYTES;
    mask_from(message, start, 0);
}

trb_text trb_credential_date(trb_credential *credential, int64_t unix_seconds) {
    trb_text date = {credential->date, TRB_DATE_SIZE};
    if (credential->date[0] && credential->dated_at == unix_seconds) return date;
    credential->dated_at = unix_seconds;
    trb_http_date(unix_seconds, credential->date);
    return date;
}
