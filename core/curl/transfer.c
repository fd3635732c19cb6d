#include "curl/transfer.h"

#include <openssl/err.h>
#include <stdlib.h>

#include "support/clock.h"

/* A large buffer saves system calls. But libcurl allocates both for every transfer, and a large one
 * costs malloc dearly, so only a busy direction gets one. The last reply foretells the next. */
#define LARGE_BUFFER_BYTES (128L * 1024)
#define SMALL_BUFFER_BYTES (16L * 1024)

struct trb_transfer {
    CURL *easy;
    trb_reply *reply;
    size_t last_reply_size;
    trb_buffer configured; /* the options that `easy` has, so that they are set only on a change */
    struct curl_slist headers[TRB_MAX_REQUEST_HEADERS + 1];
    char problem[CURL_ERROR_SIZE];
};

bool trb_curl_init(void) { return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK; }

/* libcurl resends by itself, even a PATCH, when a reused connection closes without a reply. Only
 * the exchange knows whether that is safe, so a second send is stopped here. */
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static int before_sending(void *context, char *remote, char *local, int remote_port,
                          int local_port) {
    (void)remote, (void)local, (void)remote_port, (void)local_port;
    trb_reply *reply = ((trb_transfer *)context)->reply;
    if (reply->sent) {
        trb_reply_fail(reply, TRB_REPLY_BROKEN, "the connection closed without a reply");
        return CURL_PREREQFUNC_ABORT;
    }
    reply->sent = true;
    return CURL_PREREQFUNC_OK;
}

static size_t on_header(const char *line, size_t one, size_t size, void *context) {
    (void)one;
    trb_reply *reply = ((trb_transfer *)context)->reply;
    return reply && trb_reply_add_head_line(reply, (trb_text){line, size}) ? size : 0;
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    trb_reply *reply = ((trb_transfer *)context)->reply;
    return reply && trb_reply_add_body(reply, (trb_text){bytes, size}) ? size : 0;
}

#define SET(option, value) (curl_easy_setopt(transfer->easy, CURLOPT_##option, value) == CURLE_OK)

trb_transfer *trb_transfer_new(void) {
    trb_transfer *transfer = calloc(1, sizeof *transfer);
    if (transfer) transfer->easy = curl_easy_init();
    if (transfer && transfer->easy) return transfer;
    free(transfer);
    return NULL;
}

void trb_transfer_free(trb_transfer *transfer) {
    if (!transfer) return;
    curl_easy_cleanup(transfer->easy);
    trb_buffer_free(&transfer->configured);
    free(transfer);
}

/* libcurl parses the system's CA bundle for every new connection, which takes longer than a frame.
 * Where it also knows the same certificates as a hashed directory, that is read on demand. */
static bool set_trust(trb_transfer *transfer, const char *ca_file) {
    if (ca_file) {
        (void)SET(CAPATH, NULL);
        return SET(CAINFO, ca_file);
    }
#if CURL_AT_LEAST_VERSION(7, 84, 0)
    char *directory = NULL;
    if (curl_easy_getinfo(transfer->easy, CURLINFO_CAPATH, &directory) == CURLE_OK && directory)
        return SET(CAINFO, NULL);
#endif
    return true;
}

static bool configure(trb_transfer *transfer, const trb_connection_options *options,
                      const trb_endpoint *endpoint) {
    curl_easy_reset(transfer->easy);
    /* A libcurl built without HTTP/2 refuses this, and speaks HTTP/1.1. */
    (void)SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_2TLS);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Giving up on a transfer must not wait for its name lookup. */
    (void)SET(QUICK_EXIT, 1L);
#endif
    return SET(NOSIGNAL, 1L) && SET(TCP_KEEPALIVE, 1L) && SET(PIPEWAIT, (long)endpoint->tls) &&
           SET(ERRORBUFFER, transfer->problem) && SET(SUPPRESS_CONNECT_HEADERS, 1L) &&
           SET(PREREQFUNCTION, before_sending) && SET(PREREQDATA, transfer) &&
           SET(HEADERFUNCTION, on_header) && SET(HEADERDATA, transfer) &&
           SET(WRITEFUNCTION, on_body) && SET(WRITEDATA, transfer) &&
           SET(SSL_VERIFYPEER, (long)options->verify_tls) &&
           SET(SSL_VERIFYHOST, options->verify_tls ? 2L : 0L) &&
           set_trust(transfer, options->ca_file) &&
           /* The environment's proxy is not for loopback. */
           SET(PROXY, options->proxy       ? options->proxy
                      : endpoint->loopback ? ""
                                           : NULL);
}

static void describe(trb_buffer *out, const trb_connection_options *options,
                     const trb_endpoint *endpoint) {
    trb_buffer_add_char(
        out, (char)('0' + options->verify_tls + 2 * endpoint->tls + 4 * endpoint->loopback));
    trb_buffer_add_char(out,
                        (char)('0' + (options->ca_file != NULL) + 2 * (options->proxy != NULL)));
    trb_buffer_add(out, trb_text_of(options->ca_file));
    trb_buffer_add_char(out, '\0');
    trb_buffer_add(out, trb_text_of(options->proxy));
}

static bool configure_if_changed(trb_transfer *transfer, const trb_connection_options *options,
                                 const trb_endpoint *endpoint) {
    trb_buffer *configured = &transfer->configured;
    size_t size = configured->size;
    describe(configured, options, endpoint);
    trb_text both = trb_buffer_text(configured);
    if (!configured->failed &&
        trb_text_equal((trb_text){both.data, size}, trb_text_after(both, size))) {
        configured->size = size;
        return true;
    }
    trb_buffer_clear(configured);
    if (!configure(transfer, options, endpoint)) return false;
    describe(configured, options, endpoint);
    return true;
}

/* The list points into the request, and libcurl only reads it. "Expect:" turns off the round trip
 * that libcurl would add before a large body. */
static struct curl_slist *link_headers(trb_transfer *transfer, const trb_request *request) {
    struct curl_slist *node = transfer->headers;
    *node = (struct curl_slist){(char *)"Expect:", NULL};
    for (size_t at = 0;
         at < request->headers.size && node < transfer->headers + TRB_MAX_REQUEST_HEADERS;
         at += strlen(node->data) + 1) {
        node->next = node + 1;
        *++node = (struct curl_slist){request->headers.data + at, NULL};
    }
    return transfer->headers;
}

static bool set_request(trb_transfer *transfer, const trb_request *request) {
    bool sends_much = request->body.size > SMALL_BUFFER_BYTES;
    bool receives_much = !sends_much && transfer->last_reply_size > SMALL_BUFFER_BYTES;
    return SET(BUFFERSIZE, receives_much ? LARGE_BUFFER_BYTES : SMALL_BUFFER_BYTES) &&
           SET(UPLOAD_BUFFERSIZE, sends_much ? LARGE_BUFFER_BYTES : SMALL_BUFFER_BYTES) &&
           SET(URL, request->url.data) && SET(HTTPHEADER, link_headers(transfer, request)) &&
           (request->body.data ? SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size) &&
                                     SET(POSTFIELDS, request->body.data)
                               : SET(HTTPGET, 1L)) &&
           SET(CUSTOMREQUEST, request->method) &&
           SET(TIMEOUT_MS, (long)trb_milliseconds(request->timeout)) &&
           SET(CONNECTTIMEOUT_MS, (long)trb_milliseconds(request->connect_timeout));
}

CURL *trb_transfer_begin(trb_transfer *transfer, const trb_connection_options *options,
                         const trb_request *request, trb_reply *reply) {
    if (!configure_if_changed(transfer, options, &request->endpoint) ||
        !set_request(transfer, request)) {
        trb_reply_fail(reply, TRB_REPLY_MISCONFIGURED, "libcurl refused an option");
        return NULL;
    }
    transfer->reply = reply;
    transfer->problem[0] = '\0';
    return transfer->easy;
}

static trb_reply_state classify(CURLcode result) {
    switch (result) {
    case CURLE_OPERATION_TIMEDOUT: return TRB_REPLY_TIMED_OUT;
    case CURLE_PEER_FAILED_VERIFICATION: return TRB_REPLY_UNTRUSTED;
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT: return TRB_REPLY_MISCONFIGURED;
    default: return TRB_REPLY_BROKEN;
    }
}

void trb_transfer_end(trb_transfer *transfer, CURLcode result) {
    trb_reply *reply = transfer->reply;
    transfer->reply = NULL;
    if (reply->body.size > 0) transfer->last_reply_size = reply->body.size;
    if (result == CURLE_OK && reply->status >= 200) {
        reply->state = TRB_REPLY_COMPLETE;
        return;
    }
    /* nginx would find OpenSSL's queued error later, and log it as its own. */
    ERR_clear_error();
    /* A proxy's URL may hold a password, and libcurl's own text would repeat it. */
    bool detailed = transfer->problem[0] != '\0' && !strchr(transfer->problem, '@');
    const char *problem = result == CURLE_PARTIAL_FILE || result == CURLE_OK
                              ? "the reply was cut short"
                          : detailed ? transfer->problem
                                     : curl_easy_strerror(result);
    trb_reply_fail(reply,
                   reply->sent && result == CURLE_UNSUPPORTED_PROTOCOL ? TRB_REPLY_BROKEN
                                                                       : classify(result),
                   problem);
}

void trb_transfer_perform(trb_transfer *transfer, const trb_connection_options *options,
                          const trb_request *request, trb_reply *reply) {
    CURL *easy = trb_transfer_begin(transfer, options, request, reply);
    if (easy) trb_transfer_end(transfer, curl_easy_perform(easy));
}
