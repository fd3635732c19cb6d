/* A way to reach servers: its TLS and proxy settings, and a pool of open sockets. Every libcurl
 * driver of one thread can draw on the same pool. */
#ifndef TRB_CONNECTION_H
#define TRB_CONNECTION_H

#include "curl/transfer.h"

typedef struct trb_connection trb_connection;
typedef struct trb_pool trb_pool;

/* Copies `options`. NULL when memory is short. */
trb_connection *trb_connection_new(const trb_connection_options *options);

/* The memory stays until the last transfer is given back. It takes NULL. */
void trb_connection_release(trb_connection *connection);

/* Parses the trusted certificates, unless that has been done. Borrowing also does. */
bool trb_connection_load_trust(trb_connection *connection);

/* No socket that is open now is used for another request. In a forked child they are only let go
 * of: closing them would say goodbye on behalf of the parent. */
void trb_connection_retire(trb_connection *connection);

/* A transfer on loan, and the pool that it goes back to. */
typedef struct {
    trb_transfer *transfer;
    trb_pool *pool;
} trb_loan;

/* After false the reply has failed. */
bool trb_connection_borrow(trb_connection *connection, const trb_endpoint *endpoint, trb_loan *loan,
                           trb_reply *reply);

/* A transfer that did not end well may hold half of a request's state, and is not kept. */
void trb_connection_give_back(trb_loan loan, bool ended_well);

#endif
