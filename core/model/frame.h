/* A frame: a header and up to two states in one payload. docs/formats.md gives its bytes. */
#ifndef TRB_FRAME_H
#define TRB_FRAME_H

#include "support/buffer.h"

#define TRB_FRAME_TYPE "application/vnd.tributary.frame"

typedef enum {
    TRB_FRAME_HEADER,
    TRB_FRAME_STATE,
    TRB_FRAME_PENDING,
    TRB_FRAME_PARTS
} trb_frame_part;

enum { TRB_PART_ABSENT = 0, TRB_PART_PLAIN = 1, TRB_PART_ZSTD = 2 };

/* It borrows its text. */
typedef struct {
    unsigned char encodings[TRB_FRAME_PARTS];
    trb_text parts[TRB_FRAME_PARTS];
} trb_frame;

bool trb_frame_is_one(trb_text payload);

/* A later version is TRB_INVALID_OPERATION, and damage is TRB_CORRUPT. */
trb_status trb_frame_read(trb_text payload, trb_frame *frame, trb_error *error);

trb_status trb_frame_write(const trb_frame *frame, trb_buffer *out, trb_error *error);

#endif
