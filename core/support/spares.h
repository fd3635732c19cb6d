/* Buffers that go round, since touching a megabyte of fresh memory costs more than decoding it. */
#ifndef TRB_SPARES_H
#define TRB_SPARES_H

#include "support/buffer.h"

enum { TRB_MOST_SPARES = 8 };

/* Zero-initialized is empty. */
typedef struct {
    trb_buffer buffers[TRB_MOST_SPARES];
    size_t count;
} trb_spares;

/* Gives a buffer that has no memory the smallest spare that holds `size`, else the largest. There
 * may be none, and `spares` may be NULL. */
void trb_spares_lend(trb_spares *spares, trb_buffer *buffer, size_t size);

/* Keeps or frees its memory, and leaves `buffer` empty. */
void trb_spares_return(trb_spares *spares, trb_buffer *buffer);

void trb_spares_free(trb_spares *spares);

#endif
