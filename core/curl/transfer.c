#include "curl/transfer.h"

#include <openssl/err.h>
#include <stdlib.h>

#include "support/clock.h"

/* libcurl allocates its buffers for every transfer. Past 128 KiB together, glibc would hand that
 * memory back to the system each time. TLS gives it 16 KiB at a time, so only sending gains from
 * more. */
#define LARGE_BUFFER_BYTES (64L * 1024)
#define SMALL_BUFFER_BYTES (16L * 1024)

/* Azure's load balancers forget a flow after four idle minutes, and tell neither end. A limit on
 * age makes a busy client follow DNS. */
#define MAX_IDLE_SECONDS 60L
#define MAX_AGE_SECONDS 300L
#define KEEPALIVE_SECONDS 30L

struct trb_transfer {
    CURL *easy;
    const trb_connection_options *options;
    const trb_trust *trust;
    int kind_of_endpoint; /* that `easy` is set up for, or -1 */
    const trb_body *body;
    size_t body_offset;
    trb_reply *reply;
    size_t *arrivals;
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
    trb_transfer *transfer = context;
    if (!transfer->reply) return 0;
    ++*transfer->arrivals;
    return trb_reply_add_body(transfer->reply, (trb_text){bytes, size}) ? size : 0;
}

static size_t on_room(char *out, size_t one, size_t room, void *context) {
    (void)one;
    trb_transfer *transfer = context;
    size_t size = trb_body_read(transfer->body, transfer->body_offset, out, room);
    transfer->body_offset += size;
    return size;
}

static int on_rewind(void *context, curl_off_t offset, int origin) {
    (void)origin; /* it is always the start */
    ((trb_transfer *)context)->body_offset = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

#define SET(option, value) (curl_easy_setopt(transfer->easy, CURLOPT_##option, value) == CURLE_OK)

static bool configure(trb_transfer *transfer, CURLSH *share) {
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Giving up on a transfer must not wait for its name lookup. */
    (void)SET(QUICK_EXIT, 1L);
#endif
    /* Whatever libcurl is called for, it also runs every transfer whose timer is due. This one
     * would come due in the middle of a burst's handshakes, and make one long piece of work of
     * them. */
    (void)SET(HAPPY_EYEBALLS_TIMEOUT_MS, 0L);
    bool verify = transfer->options->verify_tls;
    return SET(SHARE, share) && SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           SET(NOSIGNAL, 1L) && SET(MAXAGE_CONN, MAX_IDLE_SECONDS) &&
           SET(MAXLIFETIME_CONN, MAX_AGE_SECONDS) && SET(TCP_KEEPALIVE, 1L) &&
           SET(TCP_KEEPIDLE, KEEPALIVE_SECONDS) && SET(TCP_KEEPINTVL, KEEPALIVE_SECONDS) &&
           SET(ERRORBUFFER, transfer->problem) && SET(SUPPRESS_CONNECT_HEADERS, 1L) &&
           SET(PREREQFUNCTION, before_sending) && SET(PREREQDATA, transfer) &&
           SET(HEADERFUNCTION, on_header) && SET(HEADERDATA, transfer) &&
           SET(WRITEFUNCTION, on_body) && SET(WRITEDATA, transfer) && SET(READFUNCTION, on_room) &&
           SET(READDATA, transfer) && SET(SEEKFUNCTION, on_rewind) && SET(SEEKDATA, transfer) &&
           SET(SSL_VERIFYPEER, (long)verify) && SET(SSL_VERIFYHOST, verify ? 2L : 0L);
}

trb_transfer *trb_transfer_new(const trb_connection_options *options, const trb_trust *trust,
                               CURLSH *share) {
    trb_transfer *transfer = calloc(1, sizeof *transfer);
    if (!transfer) return NULL;
    *transfer = (trb_transfer){curl_easy_init(), options, trust, .kind_of_endpoint = -1};
    if (transfer->easy && configure(transfer, share)) return transfer;
    trb_transfer_free(transfer);
    return NULL;
}

void trb_transfer_free(trb_transfer *transfer) {
    curl_easy_cleanup(transfer->easy);
    free(transfer);
}

static bool set_endpoint(trb_transfer *transfer, const trb_endpoint *endpoint) {
    const trb_connection_options *options = transfer->options;
    int kind = endpoint->tls + 2 * endpoint->loopback;
    if (kind == transfer->kind_of_endpoint) return true;
    transfer->kind_of_endpoint = kind;
    /* The environment's proxy is not for loopback. */
    const char *proxy = !options->proxy && endpoint->loopback ? "" : options->proxy;
    return SET(PROXY, proxy) &&
           (!endpoint->tls || trb_trust_apply(transfer->trust, options->ca_file, transfer->easy));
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

/* Without POSTFIELDS, libcurl asks `on_room` for the body. */
static bool set_body(trb_transfer *transfer, const trb_body *body) {
    transfer->body = body;
    transfer->body_offset = 0;
    if (!body->head.data) return SET(HTTPGET, 1L);
    return SET(POSTFIELDSIZE_LARGE, (curl_off_t)trb_body_size(body)) &&
           SET(POSTFIELDS, body->payload.data ? NULL : body->head.data);
}

static bool set_request(trb_transfer *transfer, const trb_request *request) {
    bool sends_much = trb_body_size(&request->body) > SMALL_BUFFER_BYTES;
    /* It is only a hint, and libcurl may refuse it while it still has the last buffer. */
    (void)SET(UPLOAD_BUFFERSIZE, sends_much ? LARGE_BUFFER_BYTES : SMALL_BUFFER_BYTES);
    return SET(URL, request->url.data) && SET(HTTPHEADER, link_headers(transfer, request)) &&
           set_body(transfer, &request->body) && SET(CUSTOMREQUEST, request->method) &&
           SET(TIMEOUT_MS, (long)trb_milliseconds(request->timeout)) &&
           SET(CONNECTTIMEOUT_MS, (long)trb_milliseconds(request->connect_timeout));
}

CURL *trb_transfer_begin(trb_transfer *transfer, const trb_request *request, trb_reply *reply,
                         size_t *arrivals) {
    if (!set_endpoint(transfer, &request->endpoint) || !set_request(transfer, request)) {
        trb_reply_fail(reply, TRB_REPLY_MISCONFIGURED, "libcurl refused an option");
        return NULL;
    }
    transfer->reply = reply;
    transfer->arrivals = arrivals;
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
    /* libcurl is content with a connection that closes among the headers. */
    if (result == CURLE_OK && reply->has_head) {
        reply->state = TRB_REPLY_COMPLETE;
        return;
    }
    /* nginx would find OpenSSL's queued error later, and log it as its own. */
    ERR_clear_error();
    /* A proxy's URL may hold a password, and libcurl's own text would repeat it. */
    bool detailed = transfer->problem[0] != '\0' && !strchr(transfer->problem, '@');
    bool was_cut = result == CURLE_PARTIAL_FILE || result == CURLE_OK ||
                   (result == CURLE_RECV_ERROR && reply->status != 0);
    const char *problem = was_cut    ? "the reply was cut short"
                          : detailed ? transfer->problem
                                     : curl_easy_strerror(result);
    trb_reply_fail(reply,
                   reply->sent && result == CURLE_UNSUPPORTED_PROTOCOL ? TRB_REPLY_BROKEN
                                                                       : classify(result),
                   problem);
}
