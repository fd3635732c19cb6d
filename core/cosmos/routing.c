/* Which endpoint an exchange asks next, and whether an outage there holds it up. */
#include "cosmos/exchange_state.h"
#include "cosmos/hedge.h"

static trb_destination destination_at(const trb_exchange *exchange, const trb_endpoint *endpoint) {
    trb_text container =
        exchange->container ? trb_buffer_text(&exchange->container->id) : TRB_TEXT("");
    return (trb_destination){
        .route = trb_number_hash(trb_endpoint_id(endpoint),
                                 trb_number_hash(is_reading(exchange), TRB_HASH_SEED)),
        .key = trb_text_hash(container, exchange->pass.key),
    };
}

static trb_outage *outage_at(const trb_exchange *exchange, const trb_endpoint *endpoint,
                             double now) {
    return trb_outage_find(&exchange->account->outages, destination_at(exchange, endpoint), now);
}

/* The SDKs remember this for a range, which takes the service's map of ranges and its hash. Here
 * each partition key finds out for itself, at the cost of one refused write. */
static trb_moved_key *moved_key(const trb_exchange *exchange) {
    trb_moved_key *keys =
        exchange->container ? exchange->container->moved_keys : exchange->account->moved_raw_keys;
    return &keys[exchange->pass.key % TRB_MOVED_KEYS];
}

bool trb_route_is_by_partition(const trb_exchange *exchange) {
    trb_operation_kind kind = current(exchange)->kind;
    return exchange->account->regions.partitions_fail_over &&
           (trb_operation_is_on_items(kind) ||
            (kind == TRB_RAW_WRITE && exchange->has_partition_key));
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

static trb_route_choice read_region(const trb_exchange *exchange, double now) {
    const trb_regions *regions = &exchange->account->regions;
    trb_route_choice choice = {0};
    choice.endpoint = trb_regions_for_read(regions, now, &choice.has_fallback);
    const trb_endpoint *faster = trb_regions_instead_of_slow(regions, choice.endpoint, now);
    if (faster && exchange->purpose == OPERATION && trb_hedge_is_possible(exchange, now)) {
        choice.endpoint = faster;
        choice.is_detour = true;
    }
    return choice;
}

trb_route_choice trb_route(const trb_exchange *exchange, double now) {
    if (exchange->purpose == DISCOVERY) {
        size_t index = exchange->first_discovery + exchange->discoveries;
        return (trb_route_choice){trb_regions_for_discovery(&exchange->account->regions, index),
                                  .has_fallback = true};
    }
    if (exchange->is_hedge) return (trb_route_choice){.endpoint = &exchange->request.endpoint};
    if (!is_reading(exchange) || exchange->needs_write_region)
        return (trb_route_choice){.endpoint = write_region(exchange, now)};
    return read_region(exchange, now);
}

trb_outage *trb_route_outage(const trb_exchange *exchange, double now) {
    if (now >= exchange->account->outages.forgotten_at || exchange->purpose == DISCOVERY ||
        exchange->is_scout || !retries_until_deadline(exchange))
        return NULL;
    return outage_at(exchange, trb_route(exchange, now).endpoint, now);
}

void trb_route_failed(trb_exchange *exchange, double now) {
    const trb_endpoint *endpoint = &exchange->request.endpoint;
    trb_outage_failure failure = {exchange->response.status, exchange->response.substatus,
                                  exchange->outcome.error};
    trb_outage_failed(&exchange->account->outages, destination_at(exchange, endpoint), &failure,
                      now);
    if (!is_reading(exchange) && trb_route_is_by_partition(exchange))
        exchange->next_write_region =
            trb_endpoint_id(trb_regions_after(&exchange->account->regions, endpoint));
}

void trb_route_answered(trb_exchange *exchange, double now) {
    trb_account *account = exchange->account;
    const trb_endpoint *endpoint = &exchange->request.endpoint;
    if (now < account->outages.forgotten_at)
        trb_outage_answered(&account->outages, destination_at(exchange, endpoint), now);
    if (is_reading(exchange)) trb_regions_note_answer(&account->regions, endpoint);
    if (is_reading(exchange) || !trb_route_is_by_partition(exchange)) return;
    trb_moved_key *moved = moved_key(exchange);
    uint32_t region = trb_endpoint_id(endpoint);
    if (region != trb_endpoint_id(trb_regions_for_write(&account->regions)))
        *moved = (trb_moved_key){exchange->pass.key, region};
    else if (moved->key == exchange->pass.key) *moved = (trb_moved_key){0};
}
