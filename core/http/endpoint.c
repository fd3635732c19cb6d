#include "http/endpoint.h"

#include <arpa/inet.h>
#include <stdio.h>

static bool read_ipv6(trb_text bracketed, trb_endpoint *endpoint) {
    char bare[sizeof endpoint->host];
    struct in6_addr address;
    if (bracketed.size < 2 || bracketed.data[bracketed.size - 1] != ']') return false;
    (void)snprintf(bare, sizeof bare, "%.*s", (int)bracketed.size - 2, bracketed.data + 1);
    if (inet_pton(AF_INET6, bare, &address) != 1) return false;
    endpoint->loopback = IN6_IS_ADDR_LOOPBACK(&address);
    return true;
}

static bool read_host(trb_text host, trb_endpoint *endpoint) {
    if (host.size == 0 || host.size >= sizeof endpoint->host || trb_text_has_control(host))
        return false;
    for (size_t i = 0; i < host.size; i++) endpoint->host[i] = trb_lower(host.data[i]);
    if (host.data[0] == '[') return read_ipv6(host, endpoint);

    for (size_t i = 0; i < host.size; i++)
        if (!trb_is_alnum(host.data[i]) && !strchr("-._", host.data[i])) return false;
    unsigned char address[4];
    endpoint->loopback = strcmp(endpoint->host, "localhost") == 0 ||
                         (inet_pton(AF_INET, endpoint->host, address) == 1 && address[0] == 127);
    return true;
}

/* Takes a closing ":port" off `authority`, if it has one. */
static bool read_port(trb_text *authority, int *port) {
    size_t start = authority->size;
    while (start > 0 && trb_is_digit(authority->data[start - 1])) start--;
    if (start == 0 || authority->data[start - 1] != ':') return true;
    int64_t number;
    if (!trb_text_to_natural(trb_text_after(*authority, start), &number) || number < 1 ||
        number > 65535)
        return false;
    *port = (int)number;
    authority->size = start - 1;
    return true;
}

trb_status trb_endpoint_parse(trb_text url, bool allow_http, trb_endpoint *endpoint,
                              trb_error *error) {
    bool tls = trb_text_starts_folded(url, TRB_TEXT("https://"));
    const char *scheme = tls ? "https://" : "http://";
    int usual_port = tls ? 443 : 80;
    if (!trb_text_starts_folded(url, trb_text_of(scheme)))
        return TRB_FAIL(error, TRB_CONFIGURATION, "the endpoint does not start with https://");

    *endpoint = (trb_endpoint){.tls = tls, .port = usual_port};
    trb_text path = trb_text_after(url, strlen(scheme));
    trb_text host = trb_text_cut(&path, '/');
    if (path.size > 0 || !read_port(&host, &endpoint->port) || !read_host(host, endpoint))
        return TRB_FAIL(error, TRB_CONFIGURATION,
                        "the endpoint is not of the form https://host[:port]/");
    if (!tls && !endpoint->loopback && !allow_http)
        return TRB_FAIL(error, TRB_CONFIGURATION,
                        "the endpoint is plain http:// and not loopback: use https://, or set "
                        "allow_http = true");

    char port[8] = "";
    if (endpoint->port != usual_port)
        (void)snprintf(port, sizeof port, ":%hu", (unsigned short)endpoint->port);
    (void)snprintf(endpoint->origin, sizeof endpoint->origin, "%s%s%s", scheme, endpoint->host,
                   port);
    return TRB_OK;
}

const char *trb_endpoint_authority(const trb_endpoint *endpoint) {
    return endpoint->origin + strlen(endpoint->tls ? "https://" : "http://");
}
