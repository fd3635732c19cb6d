#include "support/digest.h"

#include <openssl/sha.h>

trb_status trb_digest_of(trb_text bytes, trb_digest *digest, trb_error *error) {
    unsigned char whole[SHA256_DIGEST_LENGTH];
    if (!SHA256((const unsigned char *)bytes.data, bytes.size, whole))
        return TRB_OUT_OF_MEMORY(error);
    memcpy(digest->bytes, whole, sizeof digest->bytes);
    return TRB_OK;
}
