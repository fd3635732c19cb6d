#include "http/date.h"

#include <stdio.h>
#include <time.h>

void trb_http_date(int64_t unix_seconds, char out[TRB_DATE_SIZE + 1]) {
    static const char days[][4] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    static const char months[][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    time_t seconds = (time_t)unix_seconds;
    struct tm utc = {0};
    (void)gmtime_r(&seconds, &utc);
    (void)snprintf(out, TRB_DATE_SIZE + 1, "%.3s, %02u %.3s %04u %02u:%02u:%02u GMT",
                   days[utc.tm_wday], (unsigned)utc.tm_mday % 100, months[utc.tm_mon],
                   (unsigned)(utc.tm_year + 1900) % 10000, (unsigned)utc.tm_hour % 100,
                   (unsigned)utc.tm_min % 100, (unsigned)utc.tm_sec % 100);
}
