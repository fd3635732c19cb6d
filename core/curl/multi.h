/* Many transfers at once, on libcurl's socket interface. The work comes in small pieces, one socket
 * at a time, so that a frame loop can stop between any two. */
#ifndef TRB_MULTI_H
#define TRB_MULTI_H

#include "curl/connection.h"
#include "curl/sockets.h"

typedef struct trb_multi trb_multi;

/* A transfer in progress, which the multi owns. */
typedef struct trb_flight trb_flight;

/* NULL when memory is short. */
trb_multi *trb_multi_new(void);

/* Aborts what is in flight. An inherited multi is only let go of: closing its connections would
 * say goodbye on behalf of the parent process. */
void trb_multi_free(trb_multi *multi);

/* True in a forked child, where the multi may only be freed. */
bool trb_multi_is_inherited(const trb_multi *multi);

/* Starts a transfer. `*holder` points to the flight for as long as it lasts, and is NULL
 * afterwards; until then `holder`, `request` and `reply` stay where they are. After false the reply
 * has failed. */
bool trb_multi_start(trb_multi *multi, trb_connection *connection, const trb_request *request,
                     trb_reply *reply, trb_flight **holder);

/* Takes NULL. The reply keeps its `sent`. */
void trb_flight_abort(trb_flight *flight);
void trb_multi_abort_all(trb_multi *multi);

trb_sockets *trb_multi_sockets(trb_multi *multi);

/* When there will be work even if no socket becomes ready, on the monotonic clock. */
double trb_multi_due(const trb_multi *multi);

/* Waits up to `seconds` for something to do, and notes all that there is. */
void trb_multi_poll(trb_multi *multi, double seconds);

/* Does one piece of what the last poll noted, after which the caller takes all that has finished.
 * False when nothing was left. `*socket` is the one that was ready, or -1. libcurl passes over one
 * that is not its own, so a caller may add others to the multi's sockets. */
bool trb_multi_work(trb_multi *multi, int *socket);

/* Ends one finished transfer, and returns what was its holder; or NULL. */
trb_flight **trb_multi_next_finished(trb_multi *multi);

#endif
