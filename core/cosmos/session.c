#include "cosmos/session.h"

#include <stdlib.h>

enum { MAX_REGIONS = 64 };

typedef struct {
    int64_t id;
    int64_t lsn;
} region_position;

/* <range>:<version>#<global LSN>[#<region>=<LSN>]..., or <range>:<LSN> from older services. */
struct trb_range_token {
    trb_range_token *next;
    int64_t range;
    bool has_version;
    int64_t version;
    int64_t lsn;
    size_t region_count;
    region_position regions[MAX_REGIONS];
};

static bool parse_position(trb_text text, int64_t *value) {
    *value = -1;
    return trb_text_equal(text, TRB_TEXT("-1")) || trb_text_to_natural(text, value);
}

static bool parse(trb_text text, trb_range_token *token) {
    if (!trb_text_to_natural(trb_text_cut(&text, ':'), &token->range)) return false;
    token->has_version = trb_text_has(text, '#');
    token->version = -1;
    if (token->has_version && !parse_position(trb_text_cut(&text, '#'), &token->version))
        return false;
    if (!parse_position(trb_text_cut(&text, '#'), &token->lsn)) return false;
    for (token->region_count = 0; text.data; token->region_count++) {
        if (token->region_count == MAX_REGIONS) return false;
        region_position *region = &token->regions[token->region_count];
        trb_text pair = trb_text_cut(&text, '#');
        if (!trb_text_to_natural(trb_text_cut(&pair, '='), &region->id) ||
            !parse_position(pair, &region->lsn))
            return false;
    }
    return true;
}

bool trb_session_token_is_valid(trb_text token) {
    trb_range_token parsed;
    if (token.size > TRB_SESSION_MAX_TEXT) return false;
    for (trb_text rest = token; token.size > 0 && rest.data;)
        if (!parse(trb_text_cut(&rest, ','), &parsed)) return false;
    return true;
}

int64_t trb_session_token_lsn(trb_text token) {
    trb_range_token parsed;
    return token.size > 0 && parse(token, &parsed) ? parsed.lsn : -1;
}

/* A higher version means that the regions changed: its own list and global LSN stand. */
static void absorb(trb_range_token *newer, const trb_range_token *older) {
    if (newer->version == older->version && older->lsn > newer->lsn) newer->lsn = older->lsn;
    for (size_t i = 0; i < newer->region_count; i++)
        for (size_t j = 0; j < older->region_count; j++)
            if (newer->regions[i].id == older->regions[j].id &&
                older->regions[j].lsn > newer->regions[i].lsn)
                newer->regions[i].lsn = older->regions[j].lsn;
}

static void merge(trb_session *session, trb_range_token *incoming) {
    /* Stops at this range's token, at the end, or at the one that must make room. */
    trb_range_token **link = &session->ranges;
    for (int seen = 1; *link && (*link)->range != incoming->range && seen < TRB_SESSION_MAX_RANGES;
         seen++)
        link = &(*link)->next;

    trb_range_token *kept = *link;
    bool known = kept && kept->range == incoming->range;
    if (kept) *link = kept->next;
    else kept = malloc(sizeof *kept);
    if (!kept) {
        session->failed = true;
        return;
    }
    if (known && kept->version > incoming->version) {
        absorb(kept, incoming);
    } else {
        if (known) absorb(incoming, kept);
        memcpy(kept, incoming,
               offsetof(trb_range_token, regions) +
                   incoming->region_count * sizeof(region_position));
    }
    kept->next = session->ranges;
    session->ranges = kept;
}

void trb_session_merge(trb_session *session, trb_text token) {
    trb_range_token incoming;
    /* From the last entry to the first, so that a formatted session merges back in its order. */
    while (token.size > 0) {
        size_t start = token.size;
        while (start > 0 && token.data[start - 1] != ',') start--;
        if (parse(trb_text_trim(trb_text_after(token, start)), &incoming))
            merge(session, &incoming);
        token.size = start > 0 ? start - 1 : 0;
    }
}

static void add_token(trb_buffer *out, const trb_range_token *token) {
    trb_buffer_add_integer(out, token->range);
    trb_buffer_add_char(out, ':');
    if (token->has_version) {
        trb_buffer_add_integer(out, token->version);
        trb_buffer_add_char(out, '#');
    }
    trb_buffer_add_integer(out, token->lsn);
    for (size_t i = 0; i < token->region_count; i++) {
        trb_buffer_add_char(out, '#');
        trb_buffer_add_integer(out, token->regions[i].id);
        trb_buffer_add_char(out, '=');
        trb_buffer_add_integer(out, token->regions[i].lsn);
    }
}

void trb_session_format(const trb_session *session, trb_buffer *out) {
    size_t start = out->size;
    for (const trb_range_token *token = session->ranges; token; token = token->next) {
        size_t before = out->size;
        if (before > start) trb_buffer_add_char(out, ',');
        add_token(out, token);
        if (out->size - start > TRB_SESSION_MAX_TEXT) {
            out->size = before;
            return;
        }
    }
}

void trb_session_clear(trb_session *session) {
    while (session->ranges) {
        trb_range_token *first = session->ranges;
        session->ranges = first->next;
        free(first);
    }
    session->failed = false;
}
