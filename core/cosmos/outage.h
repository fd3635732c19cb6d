/* What a client's calls share about routes that fail. A route is an endpoint's reads, or its
 * writes: a region can refuse only the writes. After a few failures in a row, calls wait in line,
 * and one at a time goes ahead as a scout.
 *
 * An outage of a whole route ends with any answer on that route. An outage of one partition key
 * ends only with an answer for that key, since one partition can fail while the others are well. */
#ifndef TRB_OUTAGE_H
#define TRB_OUTAGE_H

#include <stdbool.h>
#include <stdint.h>

#include "support/error.h"

enum { TRB_MAX_OUTAGES = 32 };

/* Where a request goes. Both are hashes. */
typedef struct {
    uint32_t route;
    uint32_t key; /* of its container and partition key */
} trb_destination;

typedef struct {
    int status, substatus;
    trb_error error;
} trb_outage_failure;

typedef struct {
    uint32_t route;
    uint32_t key; /* for a whole route, the key that failed first */
    bool is_whole_route;
    bool many_keys; /* a whole route holds calls up only once a second key has failed */
    int failures;   /* in a row */
    int scouts;
    double next_scout;
    double forgotten_at;
    trb_outage_failure latest;
} trb_outage;

/* Zero-initialized holds nobody up. */
typedef struct {
    trb_outage known[TRB_MAX_OUTAGES];
    double forgotten_at; /* the last of them */
} trb_outages;

/* The outage that a call has to wait out, or NULL. */
trb_outage *trb_outage_find(trb_outages *outages, trb_destination destination, double now);

/* An outage has two lines: one for calls that have failed, and one for calls that have not. */
uint32_t trb_outage_line(const trb_outage *outage, bool has_failed);

/* For the first in line: makes it the scout and returns 0, or returns the seconds until it should
 * ask again. A call that has not failed yet goes first, since its partition may be healthy. */
double trb_outage_take_turn(trb_outage *outage, bool has_failed, double now);

void trb_outage_failed(trb_outages *outages, trb_destination destination,
                       const trb_outage_failure *failure, double now);
void trb_outage_answered(trb_outages *outages, trb_destination destination, double now);

#endif
