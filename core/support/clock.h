/* The clocks, for drivers and bindings. The protocol is handed a trb_time and never reads one. */
#ifndef TRB_CLOCK_H
#define TRB_CLOCK_H

#include <stdint.h>

typedef struct {
    double monotonic; /* seconds, for deadlines and waits */
    int64_t wall;     /* Unix seconds, for signatures and token expiry */
} trb_time;

double trb_clock_monotonic(void);
trb_time trb_clock_now(void);

/* May return early, when a signal arrives. */
void trb_clock_sleep(double seconds);

/* Whole milliseconds, rounded up, and held within an int. */
int trb_milliseconds(double seconds);

#endif
