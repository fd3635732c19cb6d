/* A state as one zstd frame, which says how large the state is. */
#ifndef TRB_COMPRESSION_H
#define TRB_COMPRESSION_H

#include <zstd.h>

#include "support/buffer.h"

/* Working memory, which is worth keeping between calls. Zero-initialized is ready. */
typedef struct {
    ZSTD_CCtx *compressing;
    ZSTD_DCtx *expanding;
} trb_compressor;

trb_status trb_compress(trb_compressor *compressor, trb_text plain, trb_buffer *out,
                        trb_error *error);

/* It never takes more memory than the frame claims, and refuses a claim past `limit` at once. */
trb_status trb_expand(trb_compressor *compressor, trb_text packed, size_t limit, trb_buffer *out,
                      trb_error *error);

void trb_compressor_free(trb_compressor *compressor);

#endif
