#include "cosmos/bulk.h"

#include "cosmos/exchange_state.h"
#include "cosmos/partition_key.h"
#include "json/lookup.h"

bool trb_bulk_can_locate(const trb_container *container) {
    const trb_range_map *map = &container->ranges;
    return container->key_parts > 0 && trb_range_map_is_known(map) &&
           !trb_rids_differ(trb_buffer_text(&map->container_rid), trb_text_of(container->rid.text));
}

bool trb_bulk_locate(const trb_container *container, trb_text key, trb_target *range) {
    trb_span span = TRB_ALL_KEYS;
    trb_error ignored;
    if (trb_json_count(key) != container->key_parts) return false;
    /* The library has only hash version 2. Without a hash, one range must hold every key. */
    bool is_hashed =
        container->hash_version == 2 && trb_key_prefix_span(key, &span, &ignored) == TRB_OK;
    if (!is_hashed) span = TRB_ALL_KEYS;
    return trb_range_map_cut(&container->ranges, &span, range) &&
           (is_hashed || trb_epk_compare(&span.min, &span.max) == 0);
}

/* One operation can get a whole request refused, and a resource token may cover only one key. */
trb_bulk_fate trb_bulk_fate_of_all(const trb_exchange *exchange) {
    const trb_response *response = &exchange->response;
    int status = response->status;
    if (response->verdict != TRB_REFUSED) return TRB_BULK_FAILED;
    if (trb_range_is_gone(status, response->substatus)) return TRB_BULK_REGROUP;
    return status == 400 || status == 403 || status == 413 ? TRB_BULK_ALONE : TRB_BULK_FAILED;
}

static trb_bulk_fate fate_of(const trb_exchange *exchange, const trb_response *response) {
    int status = response->status;
    if (response->verdict == TRB_DONE) return TRB_BULK_APPLIED;
    if (response->verdict == TRB_NO_VERDICT)
        return exchange->may_resend ? TRB_BULK_ALONE : TRB_BULK_FAILED;
    if (trb_range_is_gone(status, response->substatus)) return TRB_BULK_REGROUP;
    if (trb_batch_was_put_off(status))
        return exchange->response.put_off < exchange->operation.count ? TRB_BULK_AGAIN
                                                                      : TRB_BULK_ALONE;
    /* Only a point request's message tells a unique key's clash from an id's. */
    if (status == 409)
        return exchange->container->has_unique_keys ? TRB_BULK_ALONE : TRB_BULK_FAILED;
    bool is_plain = response->verdict == TRB_REFUSED && (status == 404 || status == 412);
    return is_plain ? TRB_BULK_FAILED : TRB_BULK_ALONE;
}

trb_bulk_fate trb_bulk_fate_of_one(const trb_exchange *exchange, const trb_batch_result *result,
                                   trb_outcome *outcome) {
    trb_response response;
    trb_response_of_result(&response, result);
    trb_bulk_fate fate = fate_of(exchange, &response);
    if (fate == TRB_BULK_FAILED) {
        *outcome = exchange->outcome;
        outcome->status = response.status;
        outcome->substatus = response.substatus;
        outcome->request_charge = response.request_charge;
        outcome->retry_after = response.retry_after;
        trb_response_explain(&response, &(trb_reply){.state = TRB_REPLY_COMPLETE},
                             &exchange->request, &outcome->error);
    }
    outcome->maybe_applied = exchange->outcome.maybe_applied || response.verdict == TRB_NO_VERDICT;
    return fate;
}
