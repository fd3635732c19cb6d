#include "support/clock.h"

#include <limits.h>
#include <math.h>
#include <poll.h>
#include <stddef.h>
#include <time.h>

double trb_clock_monotonic(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

trb_time trb_clock_now(void) {
    return (trb_time){.monotonic = trb_clock_monotonic(), .wall = time(NULL)};
}

void trb_clock_sleep(double seconds) { poll(NULL, 0, trb_milliseconds(seconds)); }

int trb_milliseconds(double seconds) { return (int)fmin(ceil(fmax(seconds, 0) * 1000), INT_MAX); }
