#include "cosmos/regions.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "json/lookup.h"

enum { REFRESH_SECONDS = 300, FAILED_REFRESH_SECONDS = 10 };
enum { LOSSES_OF_A_SLOW_REGION = 3, SLOW_SECONDS = 1 };

struct trb_region {
    trb_endpoint endpoint;
    size_t rank; /* its place among the preferred names */
    bool readable;
    bool writable;
    double avoided_until;
    int losses; /* to hedges, in a row */
    double slow_until;
};

typedef struct {
    char text[64];
} region_name;

/* "West US" and "westus" are one region. */
static region_name normalize(trb_text name) {
    region_name normal = {{0}};
    size_t size = 0;
    for (size_t i = 0; i < name.size && size < sizeof normal.text - 1; i++)
        if (trb_is_alnum(name.data[i])) normal.text[size++] = trb_lower(name.data[i]);
    return normal;
}

/* Lets discovery start even while the account's global name does not answer. In every cloud that
 * name is <account>.documents.<the cloud's domain>. */
static void guess_endpoint(trb_regions *regions, const region_name *name) {
    const char *authority = trb_endpoint_authority(&regions->given);
    const char *suffix = strchr(authority, '.');
    if (!suffix || !trb_text_starts_folded(trb_text_of(suffix), TRB_TEXT(".documents."))) return;
    char url[sizeof regions->given.origin + sizeof *name];
    (void)snprintf(url, sizeof url, "https://%.*s-%s%s", (int)(suffix - authority), authority,
                   name->text, suffix);
    trb_error ignored;
    if (trb_endpoint_parse(trb_text_of(url), false, &regions->known[regions->count].endpoint,
                           &ignored) == TRB_OK)
        regions->count++;
}

trb_status trb_regions_init(trb_regions *regions, const trb_endpoint *given, bool allow_http,
                            const trb_text *preferred, size_t preferred_count, trb_error *error) {
    *regions =
        (trb_regions){.given = *given, .allow_http = allow_http, .follows = preferred_count > 0};
    if (preferred_count == 0) return TRB_OK;
    regions->known = calloc(preferred_count, sizeof *regions->known);
    if (!regions->known) return TRB_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < preferred_count; i++) {
        region_name name = normalize(preferred[i]);
        trb_buffer_add_string(&regions->preferred, name.text);
        trb_buffer_add_char(&regions->preferred, '\n');
        guess_endpoint(regions, &name);
    }
    return trb_buffer_status(&regions->preferred, error);
}

void trb_regions_free(trb_regions *regions) {
    trb_buffer_free(&regions->preferred);
    free(regions->known);
    *regions = (trb_regions){0};
}

static trb_region *find(const trb_regions *regions, const trb_endpoint *endpoint) {
    for (size_t i = 0; i < regions->count; i++)
        if (strcmp(regions->known[i].endpoint.origin, endpoint->origin) == 0)
            return &regions->known[i];
    return NULL;
}

static trb_region *find_writer(const trb_regions *regions) {
    for (size_t i = 0; i < regions->count; i++)
        if (regions->known[i].writable) return &regions->known[i];
    return NULL;
}

/* The account's own name is not in its list, and is served by the write region. */
static trb_region *serving(const trb_regions *regions, const trb_endpoint *endpoint) {
    trb_region *region = find(regions, endpoint);
    if (region || strcmp(endpoint->origin, regions->given.origin) != 0) return region;
    return find_writer(regions);
}

static bool takes_reads(const trb_region *region, double now) {
    return region->readable && region->avoided_until <= now;
}

const trb_endpoint *trb_regions_for_write(const trb_regions *regions) {
    const trb_region *writer = regions->follows ? find_writer(regions) : NULL;
    return writer ? &writer->endpoint : &regions->given;
}

/* When all are being avoided, the one that failed longest ago is tried. */
static bool recovers_sooner(const trb_region *region, const trb_region *nearer, double now) {
    return nearer->avoided_until > now && region->avoided_until < nearer->avoided_until;
}

const trb_endpoint *trb_regions_for_read(const trb_regions *regions, double now,
                                         bool *has_fallback) {
    const trb_region *best = NULL;
    size_t available = 0;
    for (size_t i = 0; regions->follows && i < regions->count; i++) {
        const trb_region *region = &regions->known[i];
        available += takes_reads(region, now);
        if (region->readable && (!best || recovers_sooner(region, best, now))) best = region;
    }
    *has_fallback = available > 1;
    return best ? &best->endpoint : &regions->given;
}

const trb_endpoint *trb_regions_instead_of_slow(const trb_regions *regions,
                                                const trb_endpoint *home, double now) {
    const trb_region *slow = serving(regions, home);
    if (!slow || slow->slow_until <= now) return NULL;
    for (size_t i = 0; i < regions->count; i++) {
        const trb_region *region = &regions->known[i];
        if (takes_reads(region, now) && region->slow_until <= now) return &region->endpoint;
    }
    return NULL;
}

const trb_endpoint *trb_regions_for_hedge(const trb_regions *regions, const trb_endpoint *asked,
                                          size_t number, double now) {
    const trb_region *taken = serving(regions, asked);
    for (size_t i = 0; i < regions->count; i++) {
        const trb_region *region = &regions->known[i];
        if (region == taken || !takes_reads(region, now)) continue;
        if (--number == 0) return &region->endpoint;
    }
    return NULL;
}

const trb_endpoint *trb_regions_by_id(const trb_regions *regions, uint32_t id) {
    for (size_t i = 0; id != 0 && i < regions->count; i++)
        if (trb_endpoint_id(&regions->known[i].endpoint) == id) return &regions->known[i].endpoint;
    return NULL;
}

const trb_endpoint *trb_regions_for_discovery(const trb_regions *regions, size_t index) {
    index %= regions->count + 1;
    return index == 0 ? &regions->given : &regions->known[index - 1].endpoint;
}

size_t trb_regions_first_for_discovery(const trb_regions *regions, double now) {
    const trb_region *usual = serving(regions, &regions->given);
    if (!usual || usual->avoided_until <= now) return 0;
    for (size_t i = 0; i < regions->count; i++)
        if (takes_reads(&regions->known[i], now)) return i + 1;
    return 0;
}

const trb_endpoint *trb_regions_after(const trb_regions *regions, const trb_endpoint *endpoint) {
    const trb_region *region = find(regions, endpoint);
    if (!region) return trb_regions_for_write(regions);
    return &(region + 1 < regions->known + regions->count ? region + 1 : regions->known)->endpoint;
}

void trb_regions_avoid(trb_regions *regions, const trb_endpoint *endpoint, double until) {
    trb_region *region = serving(regions, endpoint);
    if (region) region->avoided_until = until;
}

void trb_regions_note_read(trb_regions *regions, const trb_endpoint *endpoint, double now) {
    trb_region *region = serving(regions, endpoint);
    if (region && region->losses >= LOSSES_OF_A_SLOW_REGION)
        region->slow_until = now + SLOW_SECONDS;
}

void trb_regions_note_loss(trb_regions *regions, const trb_endpoint *endpoint, double now) {
    trb_region *region = serving(regions, endpoint);
    if (region && ++region->losses == LOSSES_OF_A_SLOW_REGION)
        region->slow_until = now + SLOW_SECONDS;
}

void trb_regions_note_answer(trb_regions *regions, const trb_endpoint *endpoint) {
    trb_region *region = serving(regions, endpoint);
    if (region) region->slow_until = region->losses = 0;
}

bool trb_regions_claim_refresh(trb_regions *regions, double now) {
    bool is_needed = regions->follows || regions->is_needed_for_hedges;
    if (!is_needed || now < regions->refresh_at) return false;
    regions->claimed_at = now;
    regions->refresh_at = now + FAILED_REFRESH_SECONDS;
    return true;
}

void trb_regions_expire(trb_regions *regions, double evidence_from, double pause) {
    if (evidence_from >= regions->claimed_at)
        regions->refresh_at = fmin(regions->refresh_at, regions->claimed_at + pause);
}

static size_t rank_of(const trb_regions *regions, trb_text name) {
    region_name normal = normalize(name);
    size_t rank = 0;
    for (trb_text rest = trb_buffer_text(&regions->preferred); rest.size > 0; rank++)
        if (trb_text_equal(trb_text_cut(&rest, '\n'), trb_text_of(normal.text))) break;
    return rank;
}

/* Puts a location into `next` by its rank, unless it is there. NULL when it is not usable: a
 * client that was given https:// is never sent on to http://. */
static trb_region *place(trb_regions *next, const trb_regions *regions, trb_text location) {
    trb_buffer text = {0};
    trb_error ignored;
    trb_region region = {
        .rank = rank_of(regions, trb_json_text(trb_json_member(location, "name"), &text))};
    trb_text url = trb_json_text(trb_json_member(location, "databaseAccountEndpoint"), &text);
    trb_status status = trb_endpoint_parse(url, regions->allow_http, &region.endpoint, &ignored);
    trb_buffer_free(&text);
    if (status != TRB_OK || (regions->given.tls && !region.endpoint.tls)) return NULL;
    /* Without a preference, a client that was given one region's endpoint reads there. */
    if (regions->preferred.size == 0)
        region.rank = strcmp(region.endpoint.origin, regions->given.origin) != 0;

    trb_region *placed = find(next, &region.endpoint);
    if (placed) return placed;

    const trb_region *earlier = find(regions, &region.endpoint);
    region.avoided_until = earlier ? earlier->avoided_until : 0;
    size_t at = next->count++;
    for (; at > 0 && next->known[at - 1].rank > region.rank; at--)
        next->known[at] = next->known[at - 1];
    next->known[at] = region;
    return &next->known[at];
}

/* Only the first write region is used, even when the account has several: an ETag is no lock
 * across regions. */
static bool read_locations(trb_regions *next, const trb_regions *regions, trb_text account) {
    trb_text readable = trb_json_member(account, "readableLocations"), location;
    size_t count = 0;
    for (trb_json_reader list = trb_json_elements(readable); trb_json_take(&list, &location);)
        count++;
    next->known = count <= TRB_MAX_REGIONS ? calloc(count + 1, sizeof *next->known) : NULL;
    if (!next->known) return false;
    for (trb_json_reader list = trb_json_elements(readable); trb_json_take(&list, &location);) {
        trb_region *region = place(next, regions, location);
        if (region) region->readable = true;
    }
    trb_json_reader writable = trb_json_elements(trb_json_member(account, "writableLocations"));
    trb_region *writer =
        trb_json_take(&writable, &location) ? place(next, regions, location) : NULL;
    if (writer) writer->writable = writer->readable = true;
    return writer != NULL;
}

/* The service may write a flag as a string. */
static bool is_set(trb_text account, const char *name) {
    trb_text value = trb_json_member(account, name);
    return trb_text_equal(value, TRB_TEXT("true")) ||
           trb_text_equal_folded(value, TRB_TEXT("\"true\""));
}

bool trb_regions_update(trb_regions *regions, trb_text account, double now) {
    trb_regions next = {0};
    bool usable = trb_json_is_valid(account) && read_locations(&next, regions, account);
    if (!usable) {
        free(next.known);
        return false;
    }
    const trb_region *former_writer = find_writer(regions);
    if (former_writer && find(&next, &former_writer->endpoint) != find_writer(&next))
        regions->follows = true;
    free(regions->known);
    regions->known = next.known;
    regions->count = next.count;
    regions->is_described = true;
    regions->partitions_fail_over = is_set(account, "enablePerPartitionFailoverBehavior");
    regions->forbids_hedging = is_set(account, "disableCrossRegionalHedging");
    regions->refresh_at = now + REFRESH_SECONDS;
    return true;
}
