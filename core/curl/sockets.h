/* The sockets that libcurl wants watched, and which of them are ready. */
#ifndef TRB_SOCKETS_H
#define TRB_SOCKETS_H

#include "support/buffer.h"

/* Zero-initialized is empty. */
typedef struct {
    trb_buffer watched; /* of struct pollfd */
    size_t cursor;      /* the next of them to look at for work */
    bool has_descriptor;
    int descriptor, bell;
    bool rung;
} trb_sockets;

void trb_sockets_free(trb_sockets *sockets);

/* `events` are those of poll; none stops the watch. */
void trb_sockets_watch(trb_sockets *sockets, int socket, short events);

/* Waits up to `seconds`, or for a signal, unless the last poll has left something. */
void trb_sockets_poll(trb_sockets *sockets, double seconds);

bool trb_sockets_have_ready(const trb_sockets *sockets);

/* Takes one that the last poll found ready. */
bool trb_sockets_next_ready(trb_sockets *sockets, int *socket, short *events);

/* Makes the one that was just taken the next again, if it is still watched for reading. */
void trb_sockets_repeat(trb_sockets *sockets);

/* One descriptor that is readable while any socket is ready, and from a ring to the next poll.
 * -1 where the system has none to give. */
int trb_sockets_descriptor(trb_sockets *sockets);
void trb_sockets_ring(trb_sockets *sockets);

#endif
