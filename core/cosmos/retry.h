/* How often a request is tried again, and after how long. The call's deadline bounds it all. */
#ifndef TRB_RETRY_H
#define TRB_RETRY_H

/* Nine in a row, counted afresh whenever another call to the container has got through. */
enum { TRB_WHILE_OTHERS_SUCCEED = -1 };

/* Without max_retries, a transient failure is retried until the deadline. One that may be lasting
 * gets TRB_DEFAULT_RETRIES. */
enum { TRB_UNTIL_DEADLINE = -1, TRB_DEFAULT_RETRIES = 8 };

typedef struct {
    int max_retries;          /* after faults; or TRB_UNTIL_DEADLINE */
    int max_throttle_retries; /* after 429s; or TRB_WHILE_OTHERS_SUCCEED */
    double base_delay;        /* seconds before the first retry; it doubles each time */
    double max_delay;
} trb_retry_policy;

extern const trb_retry_policy trb_default_retry_policy;

/* The pause before retry number `retry`, counted from 0: between half and all of the doubled delay.
 * The jitter is drawn from `now`, so that forked workers, which would share a generator's state,
 * still spread out. */
double trb_backoff(const trb_retry_policy *policy, int retry, double now);

#endif
