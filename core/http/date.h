/* Dates as HTTP writes them, whatever the locale. */
#ifndef TRB_DATE_H
#define TRB_DATE_H

#include <stdint.h>

enum { TRB_DATE_SIZE = 29 };

void trb_http_date(int64_t unix_seconds, char out[TRB_DATE_SIZE + 1]);

#endif
