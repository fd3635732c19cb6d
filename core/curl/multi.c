#include "curl/multi.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/clock.h"

struct trb_flight {
    trb_flight *next; /* among all of the multi's flights */
    trb_flight *next_idle;
    trb_multi *multi;
    trb_transfer *transfer;
    CURL *easy;
    trb_flight **holder; /* NULL while idle */
};

struct trb_multi {
    CURLM *handle;
    pid_t process;
    trb_flight *flights;
    trb_flight *idle;
    trb_buffer watched; /* of struct pollfd */
    size_t cursor;      /* the next of them to look at for work */
    double timer;       /* when libcurl wants to be called */
    bool timer_noted;
};

static struct pollfd *sockets(const trb_multi *multi) { return (void *)multi->watched.data; }

static size_t socket_count(const trb_multi *multi) {
    return multi->watched.size / sizeof(struct pollfd);
}

/* A socket keeps its slot, so that removing one does not disturb the cursor. poll passes over a
 * negative descriptor. */
static struct pollfd *slot_for(trb_multi *multi, curl_socket_t socket) {
    struct pollfd *vacant = NULL;
    for (size_t i = 0; i < socket_count(multi); i++) {
        if (sockets(multi)[i].fd == socket) return &sockets(multi)[i];
        if (sockets(multi)[i].fd < 0) vacant = &sockets(multi)[i];
    }
    if (vacant) return vacant;
    multi->watched.failed = false;
    vacant = (void *)trb_buffer_reserve(&multi->watched, sizeof *vacant);
    if (!vacant) return NULL;
    multi->watched.size += sizeof *vacant;
    *vacant = (struct pollfd){.fd = -1};
    return vacant;
}

/* Without memory for a slot, the transfer runs into its timeout. Failing here would end them all.
 */
static int on_socket(CURL *easy, curl_socket_t socket, int what, void *context, void *assigned) {
    (void)easy, (void)assigned;
    struct pollfd *slot = slot_for(context, socket);
    if (slot && what == CURL_POLL_REMOVE) {
        *slot = (struct pollfd){.fd = -1};
    } else if (slot) {
        slot->fd = socket;
        slot->events =
            (short)((what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0));
    }
    return 0;
}

static int on_timer(CURLM *handle, long milliseconds, void *context) {
    (void)handle;
    ((trb_multi *)context)->timer =
        milliseconds < 0 ? INFINITY : trb_clock_monotonic() + (double)milliseconds / 1000;
    return 0;
}

trb_multi *trb_multi_new(long connections) {
    trb_multi *multi = calloc(1, sizeof *multi);
    if (multi) multi->handle = curl_multi_init();
    if (!multi || !multi->handle) {
        free(multi);
        return NULL;
    }
    multi->process = getpid();
    multi->timer = INFINITY;
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_MAXCONNECTS, connections);
    return multi;
}

static void make_idle(trb_flight *flight) {
    if (flight->holder) *flight->holder = NULL;
    flight->holder = NULL;
    flight->next_idle = flight->multi->idle;
    flight->multi->idle = flight;
}

static void land(trb_flight *flight, CURLcode result) {
    curl_multi_remove_handle(flight->multi->handle, flight->easy);
    trb_transfer_end(flight->transfer, result);
    make_idle(flight);
}

void trb_flight_abort(trb_flight *flight) {
    if (!flight) return;
    if (flight->multi->process == getpid()) land(flight, CURLE_ABORTED_BY_CALLBACK);
    else make_idle(flight);
}

bool trb_multi_is_inherited(const trb_multi *multi) { return multi->process != getpid(); }

void trb_multi_free(trb_multi *multi) {
    if (!multi) return;
    for (trb_flight *flight = multi->flights; flight; flight = flight->next)
        if (flight->holder) trb_flight_abort(flight);
    if (trb_multi_is_inherited(multi)) return;
    while (multi->flights) {
        trb_flight *first = multi->flights;
        multi->flights = first->next;
        trb_transfer_free(first->transfer);
        free(first);
    }
    curl_multi_cleanup(multi->handle);
    trb_buffer_free(&multi->watched);
    free(multi);
}

static trb_flight *take_idle(trb_multi *multi) {
    trb_flight *flight = multi->idle;
    if (flight) {
        multi->idle = flight->next_idle;
        return flight;
    }
    flight = calloc(1, sizeof *flight);
    if (flight) flight->transfer = trb_transfer_new();
    if (!flight || !flight->transfer) {
        free(flight);
        return NULL;
    }
    flight->multi = multi;
    flight->next = multi->flights;
    return multi->flights = flight;
}

static void act(trb_multi *multi, curl_socket_t socket, int events) {
    int running;
    curl_multi_socket_action(multi->handle, socket, events, &running);
}

bool trb_multi_start(trb_multi *multi, const trb_connection_options *options,
                     const trb_request *request, trb_reply *reply, trb_flight **holder) {
    trb_flight *flight = take_idle(multi);
    if (!flight) {
        trb_reply_fail(reply, TRB_REPLY_BROKEN, "out of memory");
        return false;
    }
    flight->easy = trb_transfer_begin(flight->transfer, options, request, reply);
    if (!flight->easy) {
        make_idle(flight);
        return false;
    }
    if (curl_easy_setopt(flight->easy, CURLOPT_PRIVATE, flight) != CURLE_OK ||
        curl_multi_add_handle(multi->handle, flight->easy) != CURLM_OK) {
        land(flight, CURLE_OUT_OF_MEMORY);
        return false;
    }
    flight->holder = holder;
    *holder = flight;
    /* Begun now, it is a piece of work of its own. Left to the timer, all would begin together. */
    act(multi, CURL_SOCKET_TIMEOUT, 0);
    return true;
}

void trb_multi_poll(trb_multi *multi, double seconds) {
    /* What the last poll noted comes first, or a short budget would starve the later sockets. */
    for (size_t i = multi->cursor; i < socket_count(multi); i++)
        if (sockets(multi)[i].revents != 0) return;
    poll(sockets(multi), socket_count(multi),
         trb_milliseconds(fmin(seconds, multi->timer - trb_clock_monotonic())));
    multi->cursor = 0;
    multi->timer_noted = multi->timer <= trb_clock_monotonic();
}

bool trb_multi_work(trb_multi *multi) {
    while (multi->cursor < socket_count(multi)) {
        struct pollfd *slot = &sockets(multi)[multi->cursor++];
        int ready = slot->revents;
        if (ready == 0) continue;
        slot->revents = 0;
        act(multi, slot->fd,
            (ready & (POLLIN | POLLHUP) ? CURL_CSELECT_IN : 0) |
                (ready & POLLOUT ? CURL_CSELECT_OUT : 0) |
                (ready & (POLLERR | POLLNVAL) ? CURL_CSELECT_ERR : 0));
        return true;
    }
    if (!multi->timer_noted) return false;
    multi->timer_noted = false;
    act(multi, CURL_SOCKET_TIMEOUT, 0);
    /* libcurl reports only a change, and it may have woken a moment early. */
    long milliseconds;
    curl_multi_timeout(multi->handle, &milliseconds);
    on_timer(multi->handle, milliseconds, multi);
    return true;
}

trb_flight **trb_multi_next_finished(trb_multi *multi) {
    int left;
    const CURLMsg *message = curl_multi_info_read(multi->handle, &left);
    if (!message) return NULL;
    char *context;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &context);
    trb_flight *flight = (void *)context;
    trb_flight **holder = flight->holder;
    land(flight, message->data.result);
    return holder;
}
