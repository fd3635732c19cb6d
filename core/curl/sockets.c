#include "curl/sockets.h"

#include <poll.h>
#include <unistd.h>

#include "support/clock.h"

static struct pollfd *slots(const trb_sockets *sockets) { return (void *)sockets->watched.data; }

static size_t count(const trb_sockets *sockets) {
    return sockets->watched.size / sizeof(struct pollfd);
}

#ifdef __linux__
#include <sys/epoll.h>
#include <sys/eventfd.h>

/* Only a host that asks for the descriptor pays for keeping it up to date. */
static void mirror(const trb_sockets *sockets, int socket, short events) {
    if (!sockets->has_descriptor) return;
    struct epoll_event event = {.events = (events & POLLIN ? EPOLLIN : 0U) |
                                          (events & POLLOUT ? EPOLLOUT : 0U)};
    if (epoll_ctl(sockets->descriptor, events ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, socket, &event) != 0)
        epoll_ctl(sockets->descriptor, EPOLL_CTL_MOD, socket, &event);
}

int trb_sockets_descriptor(trb_sockets *sockets) {
    if (sockets->has_descriptor) return sockets->descriptor;
    sockets->descriptor = epoll_create1(EPOLL_CLOEXEC);
    if (sockets->descriptor < 0) return -1;
    sockets->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (sockets->bell < 0) {
        close(sockets->descriptor);
        return -1;
    }
    sockets->has_descriptor = true;
    mirror(sockets, sockets->bell, POLLIN);
    for (size_t i = 0; i < count(sockets); i++)
        if (slots(sockets)[i].fd >= 0)
            mirror(sockets, slots(sockets)[i].fd, slots(sockets)[i].events);
    return sockets->descriptor;
}
#else
#define mirror(sockets, socket, events) ((void)0)

int trb_sockets_descriptor(trb_sockets *sockets) {
    (void)sockets;
    return -1;
}
#endif

void trb_sockets_ring(trb_sockets *sockets) {
    uint64_t once = 1;
    if (sockets->has_descriptor && !sockets->rung)
        sockets->rung = write(sockets->bell, &once, sizeof once) > 0;
}

void trb_sockets_free(trb_sockets *sockets) {
    if (sockets->has_descriptor) {
        close(sockets->descriptor);
        close(sockets->bell);
    }
    trb_buffer_free(&sockets->watched);
}

/* A socket keeps its slot, so that removing one does not disturb the cursor. poll passes over a
 * negative descriptor. */
static struct pollfd *slot_for(trb_sockets *sockets, int socket) {
    struct pollfd *vacant = NULL;
    for (size_t i = 0; i < count(sockets); i++) {
        if (slots(sockets)[i].fd == socket) return &slots(sockets)[i];
        if (slots(sockets)[i].fd < 0) vacant = &slots(sockets)[i];
    }
    if (vacant) return vacant;
    sockets->watched.failed = false;
    vacant = (void *)trb_buffer_reserve(&sockets->watched, sizeof *vacant);
    if (!vacant) return NULL;
    sockets->watched.size += sizeof *vacant;
    *vacant = (struct pollfd){.fd = -1};
    return vacant;
}

/* Without memory for a slot, one transfer runs into its timeout. Failing would end them all. */
void trb_sockets_watch(trb_sockets *sockets, int socket, short events) {
    struct pollfd *slot = slot_for(sockets, socket);
    if (!slot) return;
    if (events) *slot = (struct pollfd){socket, events, slot->revents};
    else *slot = (struct pollfd){.fd = -1};
    mirror(sockets, socket, events);
}

bool trb_sockets_have_ready(const trb_sockets *sockets) {
    for (size_t i = sockets->cursor; i < count(sockets); i++)
        if (slots(sockets)[i].revents != 0) return true;
    return false;
}

void trb_sockets_poll(trb_sockets *sockets, double seconds) {
    uint64_t rings;
    if (sockets->rung) sockets->rung = read(sockets->bell, &rings, sizeof rings) < 0;
    /* What the last poll noted comes first, or a short budget would starve the later sockets. */
    if (trb_sockets_have_ready(sockets)) return;
    poll(slots(sockets), count(sockets), trb_milliseconds(seconds));
    sockets->cursor = 0;
}

bool trb_sockets_next_ready(trb_sockets *sockets, int *socket, short *events) {
    while (sockets->cursor < count(sockets)) {
        struct pollfd *slot = &slots(sockets)[sockets->cursor++];
        if (slot->revents == 0) continue;
        *socket = slot->fd;
        *events = slot->revents;
        slot->revents = 0;
        return true;
    }
    return false;
}

void trb_sockets_repeat(trb_sockets *sockets) {
    struct pollfd *slot = &slots(sockets)[sockets->cursor - 1];
    if (!(slot->events & POLLIN)) return;
    slot->revents = POLLIN;
    sockets->cursor--;
}
