#include "model/compression.h"

/* On game state, higher levels take more time and save next to nothing. */
enum { LEVEL = 1 };

trb_status trb_compress(trb_compressor *compressor, trb_text plain, trb_buffer *out,
                        trb_error *error) {
    if (!compressor->compressing) compressor->compressing = ZSTD_createCCtx();
    ZSTD_CCtx *context = compressor->compressing;
    size_t most = ZSTD_compressBound(plain.size);
    char *room = trb_buffer_reserve(out, most);
    if (!context || !room) return TRB_OUT_OF_MEMORY(error);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size_t size = ZSTD_compress2(context, room, most, plain.data, plain.size);
    if (ZSTD_isError(size)) return TRB_OUT_OF_MEMORY(error);
    out->size += size;
    return TRB_OK;
}

trb_status trb_expand(trb_compressor *compressor, trb_text packed, size_t limit, trb_buffer *out,
                      trb_error *error) {
    unsigned long long claimed = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (claimed == ZSTD_CONTENTSIZE_ERROR || claimed == ZSTD_CONTENTSIZE_UNKNOWN)
        return TRB_FAIL(error, TRB_CORRUPT, "it is no zstd frame with a size");
    if (claimed > limit)
        return TRB_FAIL(error, TRB_TOO_LARGE, "it expands to %llu bytes, past the limit of %zu",
                        claimed, limit);
    if (!compressor->expanding) compressor->expanding = ZSTD_createDCtx();
    char *room = trb_buffer_reserve(out, claimed);
    if (!compressor->expanding || !room) return TRB_OUT_OF_MEMORY(error);
    size_t size =
        ZSTD_decompressDCtx(compressor->expanding, room, claimed, packed.data, packed.size);
    if (ZSTD_isError(size))
        return TRB_FAIL(error, TRB_CORRUPT, "its zstd frame is damaged (%s)",
                        ZSTD_getErrorName(size));
    out->size += size;
    return TRB_OK;
}

void trb_compressor_free(trb_compressor *compressor) {
    ZSTD_freeCCtx(compressor->compressing);
    ZSTD_freeDCtx(compressor->expanding);
    *compressor = (trb_compressor){0};
}
