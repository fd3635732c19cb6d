/* A growing byte buffer. A failed allocation is remembered and later writes do nothing, so a
 * writer checks once, at the end. */
#ifndef TRB_BUFFER_H
#define TRB_BUFFER_H

#include "support/error.h"
#include "support/text.h"

/* Zero-initialized is empty. It owns `data`. */
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} trb_buffer;

/* The slow half of trb_buffer_reserve. */
char *trb_buffer_grow(trb_buffer *buffer, size_t size);

/* Returns room for `size` more bytes, or NULL. The caller adds what it wrote to `buffer->size`. */
static inline char *trb_buffer_reserve(trb_buffer *buffer, size_t size) {
    bool fits = !buffer->failed && buffer->capacity - buffer->size > size;
    return fits ? buffer->data + buffer->size : trb_buffer_grow(buffer, size);
}

static inline void trb_buffer_add(trb_buffer *buffer, trb_text text) {
    if (text.size == 0) return;
    char *room = trb_buffer_reserve(buffer, text.size);
    if (!room) return;
    memcpy(room, text.data, text.size);
    buffer->size += text.size;
}

static inline void trb_buffer_add_string(trb_buffer *buffer, const char *string) {
    trb_buffer_add(buffer, (trb_text){string, strlen(string)});
}

static inline void trb_buffer_add_char(trb_buffer *buffer, char c) {
    trb_buffer_add(buffer, (trb_text){&c, 1});
}

void trb_buffer_add_integer(trb_buffer *buffer, int64_t value);

/* Percent-encodes every byte outside A-Za-z0-9-._~ and `kept`. */
void trb_buffer_add_escaped(trb_buffer *buffer, trb_text text, const char *kept);

/* Valid until the next write. */
static inline trb_text trb_buffer_text(const trb_buffer *buffer) {
    return (trb_text){buffer->data ? buffer->data : "", buffer->size};
}

static inline trb_status trb_buffer_status(const trb_buffer *buffer, trb_error *error) {
    return buffer->failed ? TRB_OUT_OF_MEMORY(error) : TRB_OK;
}

/* Empties the buffer and keeps its memory. */
static inline void trb_buffer_clear(trb_buffer *buffer) {
    buffer->size = 0;
    buffer->failed = false;
}

void trb_buffer_free(trb_buffer *buffer);

/* Wipes, then frees. Reserve a secret's room before writing it: growing leaves a copy behind. */
void trb_buffer_wipe(trb_buffer *buffer);

#endif
