/* What one client's exchanges share: credential, regions, containers and totals. An account and its
 * exchanges belong to one thread at a time. */
#ifndef TRB_ACCOUNT_H
#define TRB_ACCOUNT_H

#include "cosmos/container.h"
#include "cosmos/credential.h"
#include "cosmos/outage.h"
#include "cosmos/regions.h"
#include "support/spares.h"

typedef struct {
    trb_text connection_string; /* when given, it supplies the endpoint, and may have the secret */
    trb_text endpoint;
    trb_credential_kind credential;
    trb_text secret;
    bool has_credential; /* so the connection string must not */
    bool allow_http;
    const trb_text *preferred_regions;
    size_t preferred_region_count;
    bool hedges; /* the client reads the list of regions, to know where hedges can go */
} trb_account_options;

typedef struct {
    int64_t operations;
    int64_t failures;
    int64_t requests;
    int64_t retries;
    int64_t throttled;
    int64_t bytes_sent;
    int64_t bytes_received;
    double request_charge;
} trb_totals;

enum { TRB_KEPT_BUFFERS = 5 };

typedef struct {
    size_t references;
    bool closed;
    bool skip_verification; /* the connection string asked for it */
    trb_credential credential;
    bool has_answered; /* the endpoint is right, so a failure to reach it is transient */
    trb_regions regions;
    trb_outages outages;
    trb_container *containers;
    trb_moved_key moved_raw_keys[TRB_MOVED_KEYS]; /* raw requests have no container to keep them */
    trb_totals totals;
    trb_spares spares;                 /* for bodies */
    trb_buffer kept[TRB_KEPT_BUFFERS]; /* an exchange's own, between exchanges */
} trb_account;

/* The new account has one reference. It keeps nothing that `options` points to. */
trb_status trb_account_new(const trb_account_options *options, trb_account **account,
                           trb_error *error);
void trb_account_retain(trb_account *account);
void trb_account_release(trb_account *account);

/* Wipes the credential at once. Exchanges make no further attempt. */
void trb_account_close(trb_account *account);

/* The same ids give the same container, which the account owns. */
trb_status trb_account_container(trb_account *account, trb_text database_id, trb_text id,
                                 trb_container **container, trb_error *error);

#endif
