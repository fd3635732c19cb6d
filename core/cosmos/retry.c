#include "cosmos/retry.h"

#include <math.h>
#include <stdint.h>

const trb_retry_policy trb_default_retry_policy = {
    .max_retries = TRB_UNTIL_DEADLINE,
    .max_throttle_retries = TRB_WHILE_OTHERS_SUCCEED,
    .base_delay = 0.025,
    .max_delay = 1,
};

/* Spreads the clock's nanoseconds over [0, 1), by Fibonacci hashing. */
static double scatter(double now) {
    uint64_t nanoseconds = (uint64_t)(now * 1e9);
    return ldexp((double)(nanoseconds * UINT64_C(0x9E3779B97F4A7C15) >> 11), -53);
}

double trb_backoff(const trb_retry_policy *policy, int retry, double now) {
    double ceiling = fmin(ldexp(policy->base_delay, retry), policy->max_delay);
    return ceiling * (1 + scatter(now)) / 2;
}
