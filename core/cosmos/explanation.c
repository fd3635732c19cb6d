/* The code, reason and words of a response that ends a call. */
#include <stdio.h>

#include "cosmos/response.h"
#include "json/lookup.h"

enum { MAX_ERROR_BODY_BYTES = 64 * 1024, MAX_DETAIL_BYTES = 500 };

typedef struct {
    trb_status code;
    const char *reason;
    const char *meaning;
} reading;

static const struct {
    int status, substatus; /* a substatus of 0 stands for any */
    reading read;
} readings[] = {
    {400,
     TRB_WRONG_PARTITION_KEY,
     {TRB_BAD_REQUEST, NULL,
      "the partition key has too few or too many parts, or is not the item's: give the item's "
      "value for each of the container's key paths, as a list if there are several"}},
    {400,
     TRB_NEEDS_QUERY_PLAN,
     {TRB_BAD_REQUEST, "cross_partition",
      "across partitions this query needs more than the library can do: pass partition_key, or "
      "select the values and combine them in Lua"}},
    {401, 0, {TRB_UNAUTHORIZED, "credential", "the account key or token was not accepted"}},
    {403,
     TRB_NOT_THE_WRITE_REGION,
     {TRB_FORBIDDEN, "region",
      "this region does not take writes, and the account names no other that does"}},
    {403,
     TRB_REGION_GONE,
     {TRB_FORBIDDEN, "region", "this region has been removed from the account"}},
    {403, TRB_PARTITION_FULL, {TRB_FORBIDDEN, "partition_full", "the logical partition is full"}},
    {403,
     TRB_NOT_ALLOWED_BY_ROLE,
     {TRB_FORBIDDEN, "control_plane",
      "this identity may not create databases or containers: create them beforehand"}},
    {403,
     TRB_MAY_NOT_READ_METADATA,
     {TRB_FORBIDDEN, "metadata_role", "this identity has no data role with readMetadata here"}},
    {403,
     TRB_MAY_NOT_USE_DATA,
     {TRB_FORBIDDEN, "data_role", "this identity has no data role that allows this"}},
    {403, 0, {TRB_FORBIDDEN, "access", "access was denied"}},
    {408, 0, {TRB_TIMEOUT, "service", "the service timed out"}},
    {409,
     TRB_ID_CLASH,
     {TRB_CONFLICT, "id_clash",
      "an item under another partition key with the same hash has this id"}},
    {409, 0, {TRB_CONFLICT, "exists", "it already exists"}},
    {412, 0, {TRB_PRECONDITION_FAILED, NULL, "the etag is stale, or the condition is not met"}},
    {413, 0, {TRB_TOO_LARGE, NULL, "the request is too large"}},
    {429, 0, {TRB_THROTTLED, NULL, "the request rate is above the provisioned throughput"}},
};

/* A unique key's 409 has no substatus. The service says "Unique index constraint violation", and
 * @vercel/cosmosdb-server names the key's path where it otherwise says "id". */
static bool names_unique_key(trb_text body) {
    if (trb_text_find_folded(body, TRB_TEXT("unique index constraint violation"))) return true;
    return trb_text_find_folded(body, TRB_TEXT("resource with specified ")) &&
           !trb_text_find_folded(body, TRB_TEXT("specified id ")) &&
           !trb_text_find_folded(body, TRB_TEXT("specified id,"));
}

static reading read_response(const trb_response *response, trb_text body) {
    switch (response->verdict) {
    case TRB_ABSENT: return (reading){TRB_NOT_FOUND, "item", "the item does not exist"};
    case TRB_NO_PARENT:
        return (reading){TRB_NOT_FOUND, "container", "the database or container does not exist"};
    case TRB_LAGGING:
        return (reading){
            TRB_UNAVAILABLE, "session",
            "no replica has reached the session token, which may be from another container"};
    case TRB_CONTENDED:
        return (reading){TRB_UNAVAILABLE, "busy", "the resource is busy with another change"};
    default: break;
    }
    if (response->status == 410 && response->verdict == TRB_REFUSED)
        return (reading){TRB_UNAVAILABLE, "busy", "the partition has been split or merged"};
    if (response->status == 404 && response->position > 0)
        return (reading){TRB_NOT_FOUND, "item", "the item does not exist"};
    if (response->status == 404 && response->verdict == TRB_REFUSED)
        return (reading){TRB_NOT_FOUND, "resource", "nothing exists at that path"};
    /* The service has no substatus for this one. */
    if (response->status == 403 &&
        trb_text_find_folded(body, TRB_TEXT("not valid at the current time")))
        return (reading){TRB_FORBIDDEN, "clock",
                         "the request's date was refused: this machine's clock is wrong, or a "
                         "resource token has expired"};
    if (response->status == 409 && response->substatus != TRB_ID_CLASH && names_unique_key(body))
        return (reading){TRB_CONFLICT, "unique_key", "another item has this value of a unique key"};
    for (size_t i = 0; i < TRB_COUNT(readings); i++)
        if (readings[i].status == response->status &&
            (readings[i].substatus == 0 || readings[i].substatus == response->substatus))
            return readings[i].read;
    if (response->verdict == TRB_REFUSED && response->status >= 400)
        return (reading){TRB_BAD_REQUEST, NULL, "the request was refused"};
    if (response->foreign)
        return (reading){
            TRB_UNAVAILABLE, "proxy",
            "the reply is not Cosmos DB's whole JSON: it was cut short, or is a proxy's page"};
    return (reading){TRB_UNAVAILABLE, "service", "the service failed"};
}

void trb_response_explain(const trb_response *response, const trb_reply *reply,
                          const trb_request *request, trb_error *error) {
    if (reply->state != TRB_REPLY_COMPLETE) {
        trb_reply_explain(reply, request, error);
        return;
    }
    trb_text body =
        reply->body.size <= MAX_ERROR_BODY_BYTES ? trb_buffer_text(&reply->body) : TRB_TEXT("");
    reading read = read_response(response, body);

    trb_buffer storage = {0};
    trb_text detail = TRB_TEXT("");
    if (response->foreign && response->status >= 400)
        detail = TRB_TEXT("the body is not JSON, so a proxy may have sent it");
    /* The service's own words for a missing plan say that the error can be ignored. */
    else if (response->verdict != TRB_ABSENT && response->substatus != TRB_NEEDS_QUERY_PLAN)
        detail = trb_json_text(trb_json_member(body, "message"), &storage);

    char substatus[16] = "";
    if (response->substatus != 0)
        (void)snprintf(substatus, sizeof substatus, "/%d", response->substatus);
    trb_error_set(
        error, read.code, "%s (HTTP %d%s, %s %.200s)%s%.*s", read.meaning, response->status,
        substatus, request->method, request->url.data, detail.size > 0 ? ": " : "",
        (int)(detail.size < MAX_DETAIL_BYTES ? detail.size : MAX_DETAIL_BYTES), detail.data);
    error->reason = read.reason;
    trb_buffer_free(&storage);
}
