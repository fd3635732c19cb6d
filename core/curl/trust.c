#include "curl/trust.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

/* Another TLS library's context is not ours to touch, and it finds its certificates itself. */
static bool libcurl_uses_openssl(void) {
    const char *library = curl_version_info(CURLVERSION_NOW)->ssl_version;
    return library && strncmp(library, "OpenSSL/3", strlen("OpenSSL/3")) == 0;
}

static const char *variable(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

/* A system may have the bundle, the hashed folder or both, so neither has to load. */
static void load_system(X509_STORE *store) {
    const char *bundle = X509_get_default_cert_file(), *folder = X509_get_default_cert_dir();
#if CURL_AT_LEAST_VERSION(7, 84, 0)
    const curl_version_info_data *built_with = curl_version_info(CURLVERSION_NOW);
    if (built_with->cainfo) bundle = built_with->cainfo;
    if (built_with->capath) folder = built_with->capath;
#endif
    (void)X509_STORE_load_file(store,
                               variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE", bundle)));
    (void)X509_STORE_load_path(store, variable("SSL_CERT_DIR", folder));
    (void)X509_STORE_load_path(store, folder);
}

bool trb_trust_load(trb_trust *trust, const char *ca_file) {
    if (trust->store || !libcurl_uses_openssl()) return true;
    X509_STORE *store = X509_STORE_new();
    bool loaded = store && (!ca_file || X509_STORE_load_file(store, ca_file));
    if (loaded && !ca_file) load_system(store);
    ERR_clear_error();
    if (!loaded) {
        X509_STORE_free(store);
        return false;
    }
    X509_STORE_set_flags(store, X509_V_FLAG_TRUSTED_FIRST | X509_V_FLAG_PARTIAL_CHAIN);
    trust->store = store;
    return true;
}

static CURLcode lend_store(CURL *easy, void *context, void *store) {
    (void)easy;
    SSL_CTX_set1_cert_store(context, store);
    return CURLE_OK;
}

bool trb_trust_apply(const trb_trust *trust, const char *ca_file, CURL *easy) {
    if (!trust->store && !ca_file) return true;
    (void)curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    if (!trust->store) return curl_easy_setopt(easy, CURLOPT_CAINFO, ca_file) == CURLE_OK;
    return curl_easy_setopt(easy, CURLOPT_CAINFO, NULL) == CURLE_OK &&
           curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, lend_store) == CURLE_OK &&
           curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, trust->store) == CURLE_OK;
}

void trb_trust_free(trb_trust *trust) {
    X509_STORE_free(trust->store);
    trust->store = NULL;
}
