#include "support/spares.h"

enum { SMALLEST_SPARE = 1024, MAX_SPARE_BYTES = 8 * 1024 * 1024 };

void trb_spares_lend(trb_spares *spares, trb_buffer *buffer, size_t size) {
    if (buffer->data || !spares || spares->count == 0 || size < SMALLEST_SPARE) return;
    trb_buffer *best = &spares->buffers[0];
    for (size_t i = 1; i < spares->count; i++) {
        trb_buffer *spare = &spares->buffers[i];
        if (best->capacity < size ? spare->capacity > best->capacity
                                  : spare->capacity >= size && spare->capacity < best->capacity)
            best = spare;
    }
    *buffer = *best;
    *best = spares->buffers[--spares->count];
}

void trb_spares_return(trb_spares *spares, trb_buffer *buffer) {
    size_t total = buffer->capacity;
    for (size_t i = 0; i < spares->count; i++) total += spares->buffers[i].capacity;
    if (buffer->capacity < SMALLEST_SPARE || spares->count == TRB_MOST_SPARES ||
        total > MAX_SPARE_BYTES) {
        trb_buffer_free(buffer);
        return;
    }
    trb_buffer_clear(buffer);
    spares->buffers[spares->count++] = *buffer;
    *buffer = (trb_buffer){0};
}

void trb_spares_free(trb_spares *spares) {
    while (spares->count > 0) trb_buffer_free(&spares->buffers[--spares->count]);
}
