/* Which endpoint serves a request. Without preferred regions it is the given one until that says
 * that the account has moved: an emulator advertises addresses that its clients cannot reach. */
#ifndef TRB_REGIONS_H
#define TRB_REGIONS_H

#include "http/endpoint.h"
#include "support/buffer.h"

enum { TRB_MAX_REGIONS = 64 };

typedef struct trb_region trb_region;

/* It owns `preferred` and `known`. */
typedef struct {
    trb_endpoint given;
    bool allow_http;
    trb_buffer preferred; /* names, each closed by a line feed */
    trb_region *known;    /* nearest first */
    size_t count;
    bool follows;              /* requests go by the account's list, and not to `given` */
    bool is_needed_for_hedges; /* the list is read even while it is not followed */
    bool is_described;         /* `known` is the account's own list, and no longer a guess */
    bool partitions_fail_over; /* each by itself, so any region may take a key's writes */
    bool forbids_hedging;
    double refresh_at;
    double claimed_at;
} trb_regions;

/* Call trb_regions_free afterwards, whatever the result. */
trb_status trb_regions_init(trb_regions *regions, const trb_endpoint *given, bool allow_http,
                            const trb_text *preferred, size_t preferred_count, trb_error *error);
void trb_regions_free(trb_regions *regions);

/* The endpoints given out here are valid until the next trb_regions_update. */
const trb_endpoint *trb_regions_for_write(const trb_regions *regions);

/* The home region: the nearest that is not being avoided. `has_fallback` says whether there is
 * another. */
const trb_endpoint *trb_regions_for_read(const trb_regions *regions, double now,
                                         bool *has_fallback);

/* Where a read can go while `home` keeps losing to hedges. NULL if it does not, or all others do.
 */
const trb_endpoint *trb_regions_instead_of_slow(const trb_regions *regions,
                                                const trb_endpoint *home, double now);

/* The region for hedge `number`, from 1, of a read that went to `asked`. Hedges take the other
 * regions that are not being avoided, nearest first. NULL if there are too few. */
const trb_endpoint *trb_regions_for_hedge(const trb_regions *regions, const trb_endpoint *asked,
                                          size_t number, double now);

/* The next region, and the first again after the last. */
const trb_endpoint *trb_regions_after(const trb_regions *regions, const trb_endpoint *endpoint);

/* NULL if no region has that trb_endpoint_id. */
const trb_endpoint *trb_regions_by_id(const trb_regions *regions, uint32_t id);

/* Where to read the account: the given endpoint, then each region, and round again. */
const trb_endpoint *trb_regions_for_discovery(const trb_regions *regions, size_t index);

/* The index to start at. The account's own name leads to its write region, so while that region
 * fails, a short deadline would be spent before any other was asked. */
size_t trb_regions_first_for_discovery(const trb_regions *regions, double now);

void trb_regions_avoid(trb_regions *regions, const trb_endpoint *endpoint, double until);

/* Each read that loses to its hedge costs a connection. So a region that keeps losing gets one read
 * a second, until it answers one. */
void trb_regions_note_loss(trb_regions *regions, const trb_endpoint *endpoint, double now);
void trb_regions_note_read(trb_regions *regions, const trb_endpoint *endpoint, double now);
void trb_regions_note_answer(trb_regions *regions, const trb_endpoint *endpoint);

/* True when the account is due to be read, and then for one caller only. */
bool trb_regions_claim_refresh(trb_regions *regions, double now);

/* Makes it due `pause` seconds after it was last asked for, unless that was after the attempt that
 * casts doubt on it was sent. */
void trb_regions_expire(trb_regions *regions, double evidence_from, double pause);

/* Takes the body of an account read. False, and no change, if it lists no usable write region. */
bool trb_regions_update(trb_regions *regions, trb_text account, double now);

#endif
