/* What the calls to one container share about its throughput. A 429 opens a lane for its partition
 * key, and 429s for many keys in a row open one for the whole container. A lane pauses for as long
 * as the service asks, and then lets calls through at the rate that it has seen succeed. */
#ifndef TRB_THROTTLE_H
#define TRB_THROTTLE_H

#include <stdbool.h>
#include <stdint.h>

enum { TRB_KEY_LANES = 32 };

typedef struct {
    uint32_t key;
    double open_until;
    double paused_until;
    double rate; /* requests a second */
    double next_turn;
    double slowed_at;
    double successes;                    /* since then */
    double past_successes, past_seconds; /* before then, fading with age */
} trb_lane;

/* Zero-initialized holds nobody up. */
typedef struct {
    trb_lane shared;
    trb_lane keys[TRB_KEY_LANES];
    double open_until; /* of any lane */
    int keys_refused;  /* since the last success */
    int64_t successes;
} trb_throttle;

/* One attempt's way through the lanes. A turn lapses when its lane is slowed again. */
typedef struct {
    uint32_t key; /* a hash of the partition key */
    double own_turn, shared_turn;
} trb_pass;

/* The lane that the attempt has to queue in next, or NULL. */
trb_lane *trb_throttle_lane(trb_throttle *throttle, const trb_pass *pass, double now);

/* For the first in that lane: takes its turn and returns 0, or returns the seconds until then. One
 * that has the lane to itself waits only for the pause. */
double trb_throttle_take_turn(trb_throttle *throttle, trb_pass *pass, bool alone, double now);

void trb_throttle_succeeded(trb_throttle *throttle, uint32_t key, double now);
void trb_throttle_refused(trb_throttle *throttle, uint32_t key, double retry_after, double sent_at,
                          double now);

#endif
