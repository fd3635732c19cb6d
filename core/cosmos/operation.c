#include "cosmos/operation.h"

#include "cosmos/headers.h"
#include "cosmos/raw.h"
#include "http/date.h"
#include "http/message.h"
#include "support/utf8.h"
#include "support/version.h"
#include "json/writer.h"

enum { MAX_HEADER_VALUE_BYTES = 32 * 1024 };

#define JSON "Content-Type: application/json\n"
#define PATCH "Content-Type: application/json-patch+json\n"
#define UPSERT JSON "x-ms-documentdb-is-upsert: true\n"
#define QUERY                                                                                      \
    "Content-Type: application/query+json\nx-ms-documentdb-isquery: "                              \
    "true\nx-ms-documentdb-responsecontinuationtokenlimitinkb: 1\n"
/* The gateway refuses a query that needs a feature which is not listed. */
#define PLAN                                                                                       \
    "x-ms-cosmos-is-query-plan-request: True\nx-ms-cosmos-query-version: 1.4\n"                    \
    "x-ms-cosmos-supported-query-features: Aggregate, Distinct, GroupBy, MultipleAggregates, "     \
    "MultipleOrderBy, NonValueAggregate, OffsetAndLimit, OrderBy, Top\n"
#define FEED "A-IM: Incremental feed\n"
#define RANGES FEED "x-ms-max-item-count: -1\n"
#define BATCH JSON "x-ms-cosmos-is-batch-request: True\nx-ms-cosmos-batch-atomic: True\n"
#define BULK                                                                                       \
    JSON "x-ms-cosmos-is-batch-request: True\nx-ms-cosmos-batch-atomic: False\n"                   \
         "x-ms-cosmos-batch-continue-on-error: True\n"
/* The official SDK sends this with every request, and local servers rely on it for reads. */
#define ANY_PARTITION "x-ms-documentdb-query-enablecrosspartition: true\n"
#define ALWAYS                                                                                     \
    "Accept: application/json\nUser-Agent: tributary-lua/" TRB_VERSION                             \
    "\nx-ms-version: 2020-07-15\n"
/* Capability 1 is partition merge, and an account that has it refuses requests without. It asks
 * that we keep sending the session tokens of ranges that have gone, which we do. Capability 2 says
 * that a feed's start time comes with every etag, and a merged range refuses a time without it. */
#define CAPABILITIES "x-ms-cosmos-sdk-supportedcapabilities: "

const trb_operation_traits trb_operations[TRB_OPERATION_COUNT] = {
    [TRB_READ_ACCOUNT] = {"read_account", "GET", TRB_READS, TRB_DATABASE, false, ""},
    [TRB_READ_DATABASE] = {"read_database", "GET", TRB_READS, TRB_DATABASE, false, ""},
    [TRB_CREATE_DATABASE] = {"create_database", "POST", TRB_WRITES_ONCE, TRB_DATABASE, true, JSON},
    [TRB_READ_CONTAINER] = {"read_container", "GET", TRB_READS, TRB_CONTAINER, false, ""},
    [TRB_CREATE_CONTAINER] = {"create_container", "POST", TRB_WRITES_ONCE, TRB_CONTAINER, true,
                              JSON},
    [TRB_READ_ITEM] = {"read_item", "GET", TRB_READS, TRB_ITEM, false, ANY_PARTITION},
    [TRB_CREATE_ITEM] = {"create_item", "POST", TRB_WRITES_ONCE, TRB_ITEM, true, JSON},
    [TRB_UPSERT_ITEM] = {"upsert_item", "POST", TRB_WRITES_ONCE, TRB_ITEM, true, UPSERT},
    [TRB_REPLACE_ITEM] = {"replace_item", "PUT", TRB_WRITES_ONCE, TRB_ITEM, false, JSON},
    [TRB_DELETE_ITEM] = {"delete_item", "DELETE", TRB_WRITES_ONCE, TRB_ITEM, false, ""},
    [TRB_PATCH_ITEM] = {"patch_item", "PATCH", TRB_WRITES_AGAIN, TRB_ITEM, false, PATCH},
    [TRB_QUERY] = {"query", "POST", TRB_READS, TRB_ITEM, true, QUERY ANY_PARTITION},
    [TRB_DELETE_BATCH] = {"delete_batch", "POST", TRB_WRITES_ONCE, TRB_ITEM, true, BATCH},
    [TRB_EXECUTE_BATCH] = {"execute_batch", "POST", TRB_WRITES_ONCE, TRB_ITEM, true, BATCH},
    [TRB_RAW_READ] = {"request", NULL, TRB_READS, TRB_DATABASE, false, ""},
    [TRB_RAW_WRITE] = {"request", NULL, TRB_WRITES_AGAIN, TRB_DATABASE, false, ""},
    [TRB_PLAN_QUERY] = {"plan_query", "POST", TRB_READS, TRB_ITEM, true, QUERY ANY_PARTITION PLAN},
    [TRB_READ_RANGES] = {"read_ranges", "GET", TRB_READS, TRB_CONTAINER, false, RANGES},
    [TRB_READ_FEED] = {"read_feed", "GET", TRB_READS, TRB_ITEM, true, FEED},
    [TRB_BULK] = {"bulk", "POST", TRB_WRITES_ONCE, TRB_ITEM, true, BULK},
};

static trb_status add_link(trb_buffer *link, const trb_operation *operation, trb_error *error) {
    const trb_operation_traits *traits = &trb_operations[operation->kind];
    const trb_container *container = operation->container;
    if (operation->kind == TRB_READ_ACCOUNT) return TRB_OK;
    if (!container && traits->resource != TRB_DATABASE)
        return TRB_FAIL(error, TRB_ARGUMENT, "%s needs a container", traits->name);

    if (!container) TRB_TRY(trb_resource_check_id(TRB_DATABASE, operation->database_id, error));
    if (traits->resource == TRB_ITEM && (!traits->on_feed || operation->item_id.data))
        TRB_TRY(trb_resource_check_id(TRB_ITEM, operation->item_id, error));

    const trb_text ids[] = {
        [TRB_DATABASE] =
            container ? trb_buffer_text(&container->database_id) : operation->database_id,
        [TRB_CONTAINER] = container ? trb_buffer_text(&container->id) : TRB_NO_TEXT,
        [TRB_ITEM] = operation->item_id,
    };
    size_t levels = (size_t)traits->resource + !traits->on_feed;
    for (size_t level = 0; level < levels && level < TRB_COUNT(ids); level++)
        trb_resource_add_to_link(link, (trb_resource_kind)level, ids[level]);
    return trb_buffer_status(link, error);
}

static void add_lines(trb_buffer *headers, const char *lines) {
    for (trb_text rest = trb_text_of(lines); rest.size > 0;) {
        trb_buffer_add(headers, trb_text_cut(&rest, '\n'));
        trb_buffer_add_char(headers, '\0');
    }
}

trb_status trb_operation_check_key(trb_text key, trb_error *error) {
    if (key.size > TRB_MAX_PARTITION_KEY_BYTES)
        return TRB_FAIL(error, TRB_ARGUMENT,
                        "the partition key is %zu bytes long, and Cosmos takes %d", key.size,
                        TRB_MAX_PARTITION_KEY_BYTES);
    if (!trb_utf8_is_valid(key))
        return TRB_FAIL(error, TRB_ARGUMENT, "the partition key is not valid UTF-8");
    return TRB_OK;
}

/* Raw UTF-8 in this header has caused 400s, dropped connections and silently empty queries. */
static trb_status add_partition_key(trb_buffer *headers, const trb_operation *operation,
                                    trb_error *error) {
    trb_text key = operation->partition_key;
    if (!key.data) return TRB_OK;
    if (!operation->partition_key_is_json) TRB_TRY(trb_operation_check_key(key, error));
    if (trb_extra_headers_have(operation->headers, TRB_TEXT("x-ms-documentdb-partitionkey")))
        return TRB_FAIL(error, TRB_ARGUMENT, "the partition key is also given as a header");
    trb_buffer_add_string(headers, "x-ms-documentdb-partitionkey: [");
    if (operation->partition_key_is_json) trb_buffer_add(headers, key);
    else trb_json_add_ascii_string(headers, key);
    trb_buffer_add(headers, TRB_TEXT("]\0"));
    return TRB_OK;
}

/* An empty value is refused too: it would be dropped on the way, and a guard with it. */
static trb_status add_opaque(trb_buffer *headers, const char *name, trb_text value,
                             trb_error *error) {
    if (!value.data) return TRB_OK;
    if (value.size > MAX_HEADER_VALUE_BYTES || trb_text_trim(value).size == 0 ||
        trb_text_has_control(value))
        return TRB_FAIL(error, TRB_ARGUMENT,
                        "the value for %s is blank, is too long, or has a control character such "
                        "as a line break",
                        name);
    trb_headers_add(headers, name, value);
    return TRB_OK;
}

static void add_number(trb_buffer *headers, const char *name_and_colon, int64_t value) {
    if (value == 0) return;
    trb_buffer_add_string(headers, name_and_colon);
    trb_buffer_add_integer(headers, value);
    trb_buffer_add_char(headers, '\0');
}

/* The header leaves out the second that it names. */
static void add_start_time(trb_buffer *headers, int64_t since) {
    char date[TRB_DATE_SIZE + 1];
    if (since == 0) return;
    trb_http_date(since - 1, date);
    trb_headers_add(headers, "If-Modified-Since", trb_text_of(date));
}

static trb_status add_headers(trb_buffer *headers, const trb_operation *operation,
                              trb_error *error) {
    add_lines(headers,
              operation->since > 0 ? ALWAYS CAPABILITIES "3\n" : ALWAYS CAPABILITIES "1\n");
    add_lines(headers, trb_operations[operation->kind].headers);
    TRB_TRY(add_partition_key(headers, operation, error));
    if (operation->target) trb_target_add_headers(operation->target, headers);
    /* "*" asks only that the item exists, which a replace, patch or delete does anyway. */
    if (!trb_text_equal(operation->if_match, TRB_TEXT("*")))
        TRB_TRY(add_opaque(headers, "If-Match", operation->if_match, error));
    TRB_TRY(add_opaque(headers, "If-None-Match", operation->if_none_match, error));
    TRB_TRY(add_opaque(headers, "x-ms-continuation", operation->continuation, error));
    add_start_time(headers, operation->since);
    add_number(headers, "x-ms-max-item-count: ", operation->page_size);
    add_number(headers, "x-ms-offer-throughput: ", operation->throughput);
    if (operation->minimal_reply) add_lines(headers, "Prefer: return=minimal\n");
    if (trb_raw_takes_body(operation->method) &&
        !trb_extra_headers_have(operation->headers, TRB_TEXT("content-type")))
        add_lines(headers, trb_text_equal(operation->method, TRB_TEXT("PATCH")) ? PATCH : JSON);
    trb_buffer_add(headers, operation->headers);
    return trb_buffer_status(headers, error);
}

trb_status trb_operation_prepare(const trb_operation *operation, trb_prepared *prepared,
                                 trb_error *error) {
    prepared->kind = operation->kind;
    prepared->is_conditional_read = operation->if_none_match.data ||
                                    operation->kind == TRB_RAW_READ ||
                                    operation->kind == TRB_READ_FEED;
    prepared->has_target = operation->target != NULL;
    prepared->count = operation->count;
    trb_buffer_clear(&prepared->link);
    trb_buffer_clear(&prepared->headers);
    trb_buffer_clear(&prepared->session_token);
    TRB_TRY(trb_operation_is_raw(operation->kind) ? trb_raw_prepare(operation, prepared, error)
                                                  : add_link(&prepared->link, operation, error));
    TRB_TRY(add_headers(&prepared->headers, operation, error));
    if (!trb_session_token_is_valid(operation->session_token))
        return TRB_FAIL(error, TRB_ARGUMENT, "the session token is not one that Cosmos gives out");
    trb_buffer_add(&prepared->session_token, operation->session_token);
    return trb_buffer_status(&prepared->session_token, error);
}

void trb_prepared_free(trb_prepared *prepared) {
    trb_buffer_free(&prepared->link);
    trb_buffer_free(&prepared->path);
    trb_buffer_free(&prepared->headers);
    trb_buffer_free(&prepared->session_token);
}
