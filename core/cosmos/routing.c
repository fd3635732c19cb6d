/* Which endpoint an exchange asks next, and whether an outage there holds it up. */
#include "cosmos/exchange_state.h"

static uint32_t path_to(const trb_exchange *exchange, const trb_endpoint *endpoint) {
    return trb_endpoint_id(endpoint) + is_reading(exchange);
}

static trb_outage *outage_at(const trb_exchange *exchange, const trb_endpoint *endpoint,
                             double now) {
    return trb_outage_find(&exchange->account->outages, path_to(exchange, endpoint),
                           exchange->pass.key, now);
}

/* The SDKs remember this for a range, which takes the service's map of ranges and its hash. Here
 * each partition key finds out for itself, at the cost of one refused write. */
static trb_moved_key *moved_key(const trb_exchange *exchange) {
    return &exchange->container->moved_keys[exchange->pass.key % TRB_MOVED_KEYS];
}

bool trb_route_is_by_partition(const trb_exchange *exchange) {
    return exchange->account->regions.partitions_fail_over &&
           trb_operation_is_on_items(current(exchange)->kind);
}

static const trb_endpoint *write_region(const trb_exchange *exchange, double now) {
    const trb_regions *regions = &exchange->account->regions;
    const trb_endpoint *usual = trb_regions_for_write(regions);
    if (!trb_route_is_by_partition(exchange)) return usual;
    const trb_moved_key *moved = moved_key(exchange);
    const trb_endpoint *endpoint = trb_regions_by_id(regions, exchange->next_write_region);
    if (endpoint) return endpoint;
    if (moved->key == exchange->pass.key) endpoint = trb_regions_by_id(regions, moved->region);
    if (!endpoint) endpoint = usual;
    /* Where others keep failing, this key has probably moved with theirs. */
    return outage_at(exchange, endpoint, now) ? trb_regions_after(regions, endpoint) : endpoint;
}

const trb_endpoint *trb_route(const trb_exchange *exchange, double now, bool *has_fallback) {
    const trb_regions *regions = &exchange->account->regions;
    const trb_endpoint *endpoint;
    *has_fallback = exchange->purpose == DISCOVERY;
    if (exchange->purpose == DISCOVERY)
        endpoint = trb_regions_for_discovery(regions, exchange->discovery_index);
    else if (exchange->is_hedge) endpoint = &exchange->request.endpoint;
    else if (!is_reading(exchange) || exchange->needs_write_region)
        endpoint = write_region(exchange, now);
    else endpoint = trb_regions_for_read(regions, now, has_fallback);
    return endpoint ? endpoint : &regions->given;
}

trb_outage *trb_route_outage(const trb_exchange *exchange, double now) {
    if (now >= exchange->account->outages.forgotten_at || exchange->purpose == DISCOVERY ||
        exchange->is_probe || !retries_until_deadline(exchange))
        return NULL;
    bool has_fallback;
    return outage_at(exchange, trb_route(exchange, now, &has_fallback), now);
}

void trb_route_failed(trb_exchange *exchange, double now) {
    const trb_endpoint *endpoint = &exchange->request.endpoint;
    trb_outage *outage = trb_outage_failed(&exchange->account->outages, path_to(exchange, endpoint),
                                           exchange->pass.key, now);
    outage->failure = exchange->outcome.error;
    outage->status = exchange->response.status;
    outage->substatus = exchange->response.substatus;
    if (!is_reading(exchange) && trb_route_is_by_partition(exchange))
        exchange->next_write_region =
            trb_endpoint_id(trb_regions_after(&exchange->account->regions, endpoint));
}

void trb_route_answered(trb_exchange *exchange, double now) {
    trb_account *account = exchange->account;
    const trb_endpoint *endpoint = &exchange->request.endpoint;
    if (now < account->outages.forgotten_at)
        trb_outage_answered(&account->outages, path_to(exchange, endpoint), now);
    if (is_reading(exchange)) trb_regions_note_answer(&account->regions, endpoint);
    if (is_reading(exchange) || !trb_route_is_by_partition(exchange)) return;
    trb_moved_key *moved = moved_key(exchange);
    uint32_t region = trb_endpoint_id(endpoint);
    if (region != trb_endpoint_id(trb_regions_for_write(&account->regions)))
        *moved = (trb_moved_key){exchange->pass.key, region};
    else if (moved->key == exchange->pass.key) *moved = (trb_moved_key){0};
}
