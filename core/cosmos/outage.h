/* What a client's calls share about endpoints that fail. After a few failures in a row, one call at
 * a time is let through as a probe, and any other answer ends the outage. */
#ifndef TRB_OUTAGE_H
#define TRB_OUTAGE_H

#include <stdbool.h>
#include <stdint.h>

#include "support/error.h"

enum { TRB_MAX_OUTAGES = 8 };

typedef struct {
    uint32_t path;  /* an endpoint's reads, or its writes: a region can refuse only the latter */
    uint32_t key;   /* a hash of the partition key that failed first */
    bool many_keys; /* until another has failed, only calls for that key are held up */
    int failures;   /* in a row */
    int probes;
    double next_probe;
    double forgotten_at;
    int status, substatus;
    trb_error failure; /* the latest */
} trb_outage;

/* Zero-initialized holds nobody up. */
typedef struct {
    trb_outage known[TRB_MAX_OUTAGES];
    double forgotten_at; /* the last of them */
} trb_outages;

/* The outage that a call for this key has to wait out, or NULL. */
trb_outage *trb_outage_find(trb_outages *outages, uint32_t path, uint32_t key, double now);

/* For the first in line: makes it the probe and returns 0, or returns the seconds until it should
 * ask again. A call that has not failed yet goes first, since its partition may be healthy. */
double trb_outage_take_turn(trb_outage *outage, bool has_failed, double now);

/* Counts a failure. The caller describes it in the result. */
trb_outage *trb_outage_failed(trb_outages *outages, uint32_t path, uint32_t key, double now);
void trb_outage_answered(trb_outages *outages, uint32_t path, double now);

#endif
