/* Numbers and strings as bytes that sort as Cosmos sorts the values. SQLite files store them. */
#ifndef TRB_SORTABLE_H
#define TRB_SORTABLE_H

#include <stddef.h>

enum { TRB_SORTABLE_NUMBER_BYTES = 8 };

/* -0 gives the bytes of 0. */
void trb_sortable_number(double number, unsigned char bytes[TRB_SORTABLE_NUMBER_BYTES]);

/* Rewrites UTF-8 in place, to sort by UTF-16 unit. No byte becomes 0, so a 0 can end it. */
void trb_sortable_string(unsigned char *bytes, size_t size);

#endif
