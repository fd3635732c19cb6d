#include "curl/multi.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/clock.h"

/* A pool never has more sockets than were in use at once, and libcurl's own cap would close some.
 */
enum { MAX_IDLE_SOCKETS = 65536 };

struct trb_flight {
    trb_flight *next; /* among all of the multi's flights */
    trb_flight *next_idle;
    trb_multi *multi;
    trb_loan loan;
    CURL *easy;
    trb_flight **holder; /* NULL while idle */
    trb_reply *reply;
    double patience;
    double listening_until;
    size_t heard; /* bytes of the reply, when that time was set */
};

struct trb_multi {
    CURLM *handle;
    pid_t process;
    trb_flight *flights;
    trb_flight *idle;
    trb_sockets sockets;
    double timer; /* when libcurl wants to be called */
    bool timer_noted;
    double first_silence; /* no flight runs out of patience sooner */
    double polled_at;
    size_t arrivals;
};

static int on_socket(CURL *easy, curl_socket_t socket, int what, void *context, void *assigned) {
    (void)easy, (void)assigned;
    int events = (what & CURL_POLL_IN ? POLLIN : 0) | (what & CURL_POLL_OUT ? POLLOUT : 0);
    trb_sockets_watch(&((trb_multi *)context)->sockets, socket, (short)events);
    return 0;
}

static int on_timer(CURLM *handle, long milliseconds, void *context) {
    (void)handle;
    ((trb_multi *)context)->timer =
        milliseconds < 0 ? INFINITY : trb_clock_monotonic() + (double)milliseconds / 1000;
    return 0;
}

trb_multi *trb_multi_new(void) {
    trb_multi *multi = calloc(1, sizeof *multi);
    if (multi) multi->handle = curl_multi_init();
    if (!multi || !multi->handle) {
        free(multi);
        return NULL;
    }
    multi->process = getpid();
    multi->timer = multi->first_silence = INFINITY;
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_MAXCONNECTS, (long)MAX_IDLE_SOCKETS);
    return multi;
}

static void make_idle(trb_flight *flight) {
    if (flight->holder) *flight->holder = NULL;
    flight->holder = NULL;
    flight->next_idle = flight->multi->idle;
    flight->multi->idle = flight;
}

/* Returns what was its holder. */
static trb_flight **land(trb_flight *flight, CURLcode result) {
    trb_flight **holder = flight->holder;
    if (flight->easy) {
        curl_multi_remove_handle(flight->multi->handle, flight->easy);
        trb_transfer_end(flight->loan.transfer, result);
    }
    trb_connection_give_back(flight->loan, result == CURLE_OK);
    make_idle(flight);
    return holder;
}

bool trb_multi_is_inherited(const trb_multi *multi) { return multi->process != getpid(); }

void trb_flight_abort(trb_flight *flight) {
    if (!flight) return;
    if (trb_multi_is_inherited(flight->multi)) make_idle(flight);
    else land(flight, CURLE_ABORTED_BY_CALLBACK);
}

void trb_multi_abort_all(trb_multi *multi) {
    for (trb_flight *flight = multi->flights; flight; flight = flight->next)
        if (flight->holder) trb_flight_abort(flight);
}

void trb_multi_free(trb_multi *multi) {
    if (!multi) return;
    trb_multi_abort_all(multi);
    if (trb_multi_is_inherited(multi)) return;
    while (multi->flights) {
        trb_flight *first = multi->flights;
        multi->flights = first->next;
        free(first);
    }
    curl_multi_cleanup(multi->handle);
    trb_sockets_free(&multi->sockets);
    free(multi);
}

trb_sockets *trb_multi_sockets(trb_multi *multi) { return &multi->sockets; }

static trb_flight *take_idle(trb_multi *multi) {
    trb_flight *flight = multi->idle;
    if (flight) {
        multi->idle = flight->next_idle;
        return flight;
    }
    flight = calloc(1, sizeof *flight);
    if (!flight) return NULL;
    flight->multi = multi;
    flight->next = multi->flights;
    return multi->flights = flight;
}

static void act(trb_multi *multi, curl_socket_t socket, int events) {
    int running;
    curl_multi_socket_action(multi->handle, socket, events, &running);
}

static size_t bytes_heard(const trb_flight *flight) {
    return flight->reply->header_bytes + flight->reply->body.size;
}

static void listen_anew(trb_flight *flight, double now) {
    flight->heard = bytes_heard(flight);
    flight->listening_until = now + flight->patience;
}

bool trb_multi_start(trb_multi *multi, trb_connection *connection, const trb_request *request,
                     trb_reply *reply, trb_flight **holder) {
    trb_flight *flight = take_idle(multi);
    if (!flight) {
        trb_reply_fail(reply, TRB_REPLY_BROKEN, "out of memory");
        return false;
    }
    if (!trb_connection_borrow(connection, &request->endpoint, &flight->loan, reply)) {
        make_idle(flight);
        return false;
    }
    flight->easy = trb_transfer_begin(flight->loan.transfer, request, reply, &multi->arrivals);
    if (!flight->easy || curl_easy_setopt(flight->easy, CURLOPT_PRIVATE, flight) != CURLE_OK ||
        curl_multi_add_handle(multi->handle, flight->easy) != CURLM_OK) {
        land(flight, CURLE_OUT_OF_MEMORY);
        return false;
    }
    flight->holder = holder;
    *holder = flight;
    flight->reply = reply;
    flight->patience = request->patience;
    listen_anew(flight, trb_clock_monotonic());
    multi->first_silence = fmin(multi->first_silence, flight->listening_until);
    /* Begun now, it is a piece of work of its own. Left to the timer, all would begin together. */
    act(multi, CURL_SOCKET_TIMEOUT, 0);
    return true;
}

double trb_multi_due(const trb_multi *multi) {
    return trb_sockets_have_ready(&multi->sockets) ? 0 : fmin(multi->timer, multi->first_silence);
}

void trb_multi_poll(trb_multi *multi, double seconds) {
    bool is_fresh = !trb_sockets_have_ready(&multi->sockets);
    trb_sockets_poll(&multi->sockets, fmin(seconds, trb_multi_due(multi) - trb_clock_monotonic()));
    if (!is_fresh) return;
    multi->polled_at = trb_clock_monotonic();
    multi->timer_noted = multi->timer <= multi->polled_at;
}

bool trb_multi_work(trb_multi *multi, int *socket) {
    short ready;
    *socket = -1;
    if (trb_sockets_next_ready(&multi->sockets, socket, &ready)) {
        size_t arrivals = multi->arrivals;
        act(multi, *socket,
            (ready & (POLLIN | POLLHUP) ? CURL_CSELECT_IN : 0) |
                (ready & POLLOUT ? CURL_CSELECT_OUT : 0) |
                (ready & (POLLERR | POLLNVAL) ? CURL_CSELECT_ERR : 0));
        /* libcurl reads one TLS record in a turn. Staying with a reply while it flows saves a poll
         * for each, and few large replies are half read at once. */
        if (multi->arrivals != arrivals) trb_sockets_repeat(&multi->sockets);
        return true;
    }
    if (!multi->timer_noted) return multi->first_silence <= multi->polled_at;
    multi->timer_noted = false;
    act(multi, CURL_SOCKET_TIMEOUT, 0);
    /* libcurl reports only a change, and it may have woken a moment early. */
    long milliseconds;
    curl_multi_timeout(multi->handle, &milliseconds);
    on_timer(multi->handle, milliseconds, multi);
    return true;
}

/* It judges only once all that the last poll found has been read: a reply that waited for a slow
 * frame was not silence. */
static trb_flight *find_silent(trb_multi *multi) {
    double now = multi->polled_at, first = INFINITY;
    if (now < multi->first_silence || trb_sockets_have_ready(&multi->sockets)) return NULL;
    for (trb_flight *flight = multi->flights; flight; flight = flight->next) {
        if (!flight->holder) continue;
        if (flight->listening_until <= now) {
            if (flight->heard == bytes_heard(flight)) return flight;
            listen_anew(flight, now);
        }
        first = fmin(first, flight->listening_until);
    }
    multi->first_silence = first;
    return NULL;
}

trb_flight **trb_multi_next_finished(trb_multi *multi) {
    int left;
    const CURLMsg *message = curl_multi_info_read(multi->handle, &left);
    if (message) {
        char *flight;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &flight);
        return land((void *)flight, message->data.result);
    }
    trb_flight *silent = find_silent(multi);
    if (!silent) return NULL;
    trb_reply_fail(silent->reply, TRB_REPLY_TIMED_OUT, "the attempt timed out");
    return land(silent, CURLE_OPERATION_TIMEDOUT);
}
