/* Session tokens of one container: for each partition range, the furthest write seen. A read that
 * carries them is not answered by a replica that is further behind. */
#ifndef TRB_SESSION_H
#define TRB_SESSION_H

#include "support/buffer.h"

/* Past either limit, the ranges heard from longest ago are left out. */
enum { TRB_SESSION_MAX_RANGES = 256, TRB_SESSION_MAX_TEXT = 6 * 1024 };

typedef struct trb_range_token trb_range_token;

/* Zero-initialized is empty. It owns `ranges`, a list that starts with the latest heard from. */
typedef struct {
    trb_range_token *ranges;
    bool failed; /* an allocation failed, so a token is missing */
} trb_session;

bool trb_session_token_is_valid(trb_text token);

/* The LSN in one range's token, or -1. */
int64_t trb_session_token_lsn(trb_text token);

/* Merges a comma-separated list. No position moves backwards; a malformed entry is passed over. */
void trb_session_merge(trb_session *session, trb_text token);

void trb_session_format(const trb_session *session, trb_buffer *out);

/* Frees the tokens, and leaves the session empty. */
void trb_session_clear(trb_session *session);

#endif
