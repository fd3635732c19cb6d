/* The URL-safe text that carries a position, a query's or a feed's, to another process.
 *
 * The text ends in a checksum that also covers what it is a position in, which catches damage, and
 * text from elsewhere. It has no secret, so anyone can make one: its reader trusts none of it. */
#ifndef TRB_SEAL_H
#define TRB_SEAL_H

#include "support/buffer.h"
#include "support/digest.h"

/* The bytes inside are numbers of seven bits a byte, lowest first, and texts after their size. */
void trb_put_number(trb_buffer *out, uint64_t number);
void trb_put_text(trb_buffer *out, trb_text text);

/* After a problem `rest` is no text, and every take gives nothing. */
uint64_t trb_take_number(trb_text *rest, uint64_t most);
trb_text trb_take_text(trb_text *rest);

/* No less than the size of the text for so many bytes. */
size_t trb_sealed_size(size_t size);

/* Adds the text to `out`. */
trb_status trb_seal(trb_text bytes, const trb_digest *subject, trb_buffer *out, trb_error *error);

/* Leaves the bytes in `out`, which starts empty. A wrong text is TRB_ARGUMENT. */
trb_status trb_unseal(trb_text text, const trb_digest *subject, trb_buffer *out, trb_error *error);

#define TRB_WRONG_CONTINUATION(error)                                                              \
    (trb_error_set(error, TRB_ARGUMENT,                                                            \
                   "the continuation is damaged, or is from another query or feed"),               \
     (error)->reason = "continuation", (trb_status)TRB_ARGUMENT)

#endif
