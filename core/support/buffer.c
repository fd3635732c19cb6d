#include "support/buffer.h"

#include <openssl/crypto.h>
#include <stdlib.h>

enum { SMALLEST_CAPACITY = 128 };

char *trb_buffer_grow(trb_buffer *buffer, size_t size) {
    if (buffer->failed || size > SIZE_MAX / 2 - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    size_t needed = buffer->size + size;
    if (needed > buffer->capacity || !buffer->data) {
        size_t capacity = buffer->capacity * 2;
        if (capacity < needed + SMALLEST_CAPACITY) capacity = needed + SMALLEST_CAPACITY;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

void trb_buffer_add_integer(trb_buffer *buffer, int64_t value) {
    char *room = trb_buffer_reserve(buffer, sizeof(trb_digits));
    if (room) buffer->size += (size_t)(trb_write_integer(value, room) - room);
}

void trb_buffer_add_escaped(trb_buffer *buffer, trb_text text, const char *kept) {
    char *start = trb_buffer_reserve(buffer, text.size * 3);
    if (!start) return;
    char *out = start;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (trb_is_alnum(c) || (c != '\0' && (strchr("-._~", c) || strchr(kept, c)))) {
            *out++ = c;
        } else {
            *out++ = '%';
            *out++ = "0123456789ABCDEF"[(unsigned char)c >> 4];
            *out++ = "0123456789ABCDEF"[c & 0xF];
        }
    }
    buffer->size += (size_t)(out - start);
}

void trb_buffer_free(trb_buffer *buffer) {
    free(buffer->data);
    *buffer = (trb_buffer){0};
}

void trb_buffer_wipe(trb_buffer *buffer) {
    if (buffer->data) OPENSSL_cleanse(buffer->data, buffer->capacity);
    trb_buffer_free(buffer);
}
