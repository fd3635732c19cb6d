#include "curl/connection.h"

#include <stdlib.h>
#include <unistd.h>

struct trb_connection {
    size_t references; /* its owner, and each of its pools */
    trb_connection_options options;
    trb_trust trust;
    trb_pool *pool; /* NULL until it is needed */
    char storage[];
};

struct trb_pool {
    size_t references; /* each loan, and its connection until it is retired */
    trb_connection *connection;
    pid_t process;
    CURLSH *share;
    trb_buffer idle; /* of trb_loan */
};

static const char *keep(const char *text, char **storage) {
    if (!text) return NULL;
    size_t size = strlen(text) + 1;
    *storage += size;
    return memcpy(*storage - size, text, size);
}

trb_connection *trb_connection_new(const trb_connection_options *options) {
    size_t room = trb_text_of(options->ca_file).size + trb_text_of(options->proxy).size + 2;
    trb_connection *connection = calloc(1, sizeof *connection + room);
    if (!connection) return NULL;
    char *storage = connection->storage;
    connection->references = 1;
    connection->options.verify_tls = options->verify_tls;
    connection->options.ca_file = keep(options->ca_file, &storage);
    connection->options.proxy = keep(options->proxy, &storage);
    return connection;
}

static void let_go(trb_connection *connection) {
    if (--connection->references > 0) return;
    trb_trust_free(&connection->trust);
    free(connection);
}

static trb_transfer *take_idle(trb_pool *pool) {
    if (pool->idle.size == 0) return NULL;
    pool->idle.size -= sizeof(trb_loan);
    return ((trb_loan *)(void *)(pool->idle.data + pool->idle.size))->transfer;
}

static void release_pool(trb_pool *pool) {
    if (--pool->references > 0 || pool->process != getpid()) return;
    while (pool->idle.size > 0) trb_transfer_free(take_idle(pool));
    trb_buffer_free(&pool->idle);
    curl_share_cleanup(pool->share);
    let_go(pool->connection);
    free(pool);
}

void trb_connection_retire(trb_connection *connection) {
    trb_pool *pool = connection->pool;
    connection->pool = NULL;
    if (pool) release_pool(pool);
}

void trb_connection_release(trb_connection *connection) {
    if (!connection) return;
    trb_connection_retire(connection);
    let_go(connection);
}

bool trb_connection_load_trust(trb_connection *connection) {
    return !connection->options.verify_tls ||
           trb_trust_load(&connection->trust, connection->options.ca_file);
}

static trb_pool *new_pool(trb_connection *connection) {
    trb_pool *pool = calloc(1, sizeof *pool);
    if (!pool) return NULL;
    *pool = (trb_pool){1, connection, getpid(), curl_share_init(), {0}};
    connection->references++;
    if (pool->share &&
        curl_share_setopt(pool->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT) == CURLSHE_OK &&
        curl_share_setopt(pool->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION) == CURLSHE_OK &&
        curl_share_setopt(pool->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS) == CURLSHE_OK)
        return pool;
    release_pool(pool);
    return NULL;
}

bool trb_connection_borrow(trb_connection *connection, const trb_endpoint *endpoint, trb_loan *loan,
                           trb_reply *reply) {
    if (endpoint->tls && !trb_connection_load_trust(connection)) {
        trb_reply_fail(reply, TRB_REPLY_MISCONFIGURED,
                       "ca_file cannot be read, or holds no certificate");
        return false;
    }
    if (connection->pool && connection->pool->process != getpid())
        trb_connection_retire(connection);
    if (!connection->pool) connection->pool = new_pool(connection);
    trb_pool *pool = connection->pool;
    trb_transfer *transfer = pool ? take_idle(pool) : NULL;
    if (pool && !transfer)
        transfer = trb_transfer_new(&connection->options, &connection->trust, pool->share);
    if (!transfer) {
        trb_reply_fail(reply, TRB_REPLY_BROKEN, "out of memory");
        return false;
    }
    pool->references++;
    *loan = (trb_loan){transfer, pool};
    return true;
}

void trb_connection_give_back(trb_loan loan, bool ended_well) {
    trb_buffer *idle = &loan.pool->idle;
    idle->failed = false;
    if (ended_well) trb_buffer_add(idle, (trb_text){(const char *)&loan, sizeof loan});
    if (!ended_well || idle->failed) trb_transfer_free(loan.transfer);
    release_pool(loan.pool);
}
