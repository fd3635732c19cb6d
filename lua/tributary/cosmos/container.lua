-- The items of one container.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local Cursor = require("tributary.support.cursor")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local patching = require("tributary.cosmos.patching")
local query_pages = require("tributary.cosmos.query_pages")
local tables = require("tributary.support.tables")

---@alias tributary.KeyPart string|number|boolean|lightuserdata|userdata
---@alias tributary.PartitionKey tributary.KeyPart|tributary.KeyPart[]

---@class tributary.Container
---@field database_id string
---@field id string
---@field _sender tributary.Sender
---@field _native tributary.core.Container
local Container = { __name = "tributary.container" }
Container.__index = Container

local READ_OPTIONS = Call.options({ session_token = "string", if_none_match = "string" })
local WRITE_OPTIONS = Call.options({ resend = "boolean" })
local GUARD_OPTIONS = Call.options({ resend = "boolean", if_match = "string" })
local PATCH_OPTIONS = Call.options(patching.OPTIONS)
local QUERY_OPTIONS = Call.options({
  partition_key = "any",
  cross_partition = "boolean",
  parameters = "table",
  page_size = "number",
  continuation = "string",
  session_token = "string",
})

---@param container tributary.Container
---@param id string
---@param partition_key tributary.PartitionKey
---@param request table the rest of it
---@return tributary.core.ItemRequest
local function address(container, id, partition_key, request)
  check.argument(id, "string", "the item's id")
  check.partition_key(partition_key)
  request.container, request.id, request.partition_key = container._native, id, partition_key
  return request
end

---@param container tributary.Container
---@param call tributary.Call
---@param partition_key tributary.PartitionKey
---@param request table with the item as its body
---@return table? stored, string? message, tributary.Failure? failure
local function store(container, call, partition_key, request)
  check.argument(request.body, "table", "item")
  return container._sender:send(call, address(container, request.body.id, partition_key, request))
end

---@param id string
---@param partition_key tributary.PartitionKey
---@param options? { session_token?: string, if_none_match?: string }|tributary.CallOptions
---@return table|false|nil item false if `if_none_match` is still its etag
---@return string? message, tributary.Failure? failure
function Container:read_item(id, partition_key, options)
  local call, given = Call.begin(options, READ_OPTIONS)
  return self._sender:send(
    call,
    address(self, id, partition_key, {
      kind = "read_item",
      session_token = given.session_token,
      if_none_match = given.if_none_match,
    })
  )
end

---@param item table
---@param partition_key tributary.PartitionKey
---@param options? tributary.WriteOptions
---@return table? stored, string? message, tributary.Failure? failure
function Container:create_item(item, partition_key, options)
  local call = Call.begin(options, WRITE_OPTIONS)
  return store(self, call, partition_key, { kind = "create_item", body = item })
end

---@param item table
---@param partition_key tributary.PartitionKey
---@param options? tributary.WriteOptions
---@return table? stored, string? message, tributary.Failure? failure
function Container:upsert_item(item, partition_key, options)
  local call = Call.begin(options, WRITE_OPTIONS)
  return store(self, call, partition_key, { kind = "upsert_item", body = item })
end

---@param item table
---@param partition_key tributary.PartitionKey
---@param options? { if_match?: string }|tributary.WriteOptions the default is `item._etag`; "*" overwrites
---@return table? stored, string? message, tributary.Failure? failure
function Container:replace_item(item, partition_key, options)
  check.argument(item, "table", "item")
  local call, given = Call.begin(options, GUARD_OPTIONS)
  local if_match = given.if_match or item._etag
  if type(if_match) ~= "string" then
    check.misuse(
      'replace_item needs the etag that was read, as item._etag or if_match; if_match = "*" overwrites'
    )
  end
  return store(
    self,
    call,
    partition_key,
    { kind = "replace_item", body = item, if_match = if_match }
  )
end

---@param id string
---@param partition_key tributary.PartitionKey
---@param options? { if_match?: string }|tributary.WriteOptions
---@return integer? removed, string? message, tributary.Failure? failure
function Container:delete_item(id, partition_key, options)
  local call, given = Call.begin(options, GUARD_OPTIONS)
  return self._sender:send(
    call,
    address(self, id, partition_key, { kind = "delete_item", if_match = given.if_match })
  )
end

---Reads, calls `fn(item)`, and writes its result under the etag that was read. A lost race starts
---all three again.
---@param id string
---@param partition_key tributary.PartitionKey
---@param fn fun(item: table?): table|false|nil, string?
---@param options? { max_attempts?: integer, session_token?: string }|tributary.WriteOptions
---@return table|false|nil stored, string? message, tributary.Failure? failure
function Container:update_item(id, partition_key, fn, options)
  check.argument(fn, "function", "fn")
  local call, given = Call.begin(options, etag_retry.OPTIONS)
  local function read()
    local request = { kind = "read_item", session_token = given.session_token }
    local item, _, failure = self._sender:send(call, address(self, id, partition_key, request))
    return item, failure
  end

  local function attempt()
    local old, unread = read()
    local etag = old and old._etag
    if unread then
      return nil, unread
    elseif old and type(etag) ~= "string" then
      return nil,
        failures.new(
          "unavailable",
          "the item came without its _etag, so it cannot be updated safely"
        )
    end

    local item, refusal = etag_retry.decision(old, fn(old))
    if not item then
      return item, refusal
    end
    check.argument(item, "table", "the callback's result")
    if item.id ~= nil and item.id ~= id then
      return nil, failures.new("argument", "the callback changed the item's id")
    end
    local stored, _, failure = store(self, call, partition_key, {
      kind = etag and "replace_item" or "create_item",
      body = item.id and item or tables.merge(item, { id = id }),
      if_match = etag,
      never_resend = not etag, -- someone may have consumed and deleted the first
    })
    -- A create that loses a race finds its id taken, and a replace gets 412. Any other 409 lasts,
    -- unless a rival with this id is what holds the unique key: a server may name either clash.
    if
      failure
      and failure.code == "conflict"
      and (etag or failure.reason ~= "exists" and not read())
    then
      return nil, failure
    end
    return etag_retry.written(stored, failure)
  end

  return etag_retry.result(etag_retry.run(call, given.max_attempts, attempt))
end

---@class tributary.PatchOptions: tributary.CallOptions
---@field filter_predicate? string a whole clause: FROM c WHERE ...
---@field parameters? table<string, any>
---@field if_match? string
---@field must_exist? boolean

---@param id string
---@param partition_key tributary.PartitionKey
---@param operations tributary.PatchOperation[]
---@param options? tributary.PatchOptions
---@return table? item, string? message, tributary.Failure? failure
function Container:patch_item(id, partition_key, operations, options)
  local call, given = Call.begin(options, PATCH_OPTIONS)
  local request = address(self, id, partition_key, patching.describe(operations, given))
  return patching.send(self._sender, call, request --[[@as tributary.core.PatchRequest]])
end

---All or nothing. A failure's `position` is that of the operation that caused it.
---@param partition_key tributary.PartitionKey
---@param operations tributary.BatchOperation[]
---@param options? tributary.WriteOptions
---@return any[]? results each operation's item; 1 for a delete
---@return string? message, tributary.Failure? failure
function Container:execute_batch(partition_key, operations, options)
  check.partition_key(partition_key)
  check.list(operations, "tributary.batch.operation", "operations")
  local results, message, failure = self._sender:send(Call.begin(options, WRITE_OPTIONS), {
    kind = "execute_batch",
    container = self._native,
    partition_key = partition_key,
    operations = tables.merge(operations),
  })
  if failure and failure.position and failure.code ~= "outcome_unknown" then
    return failures.fail(
      failure.code,
      ("nothing was changed, since operation %d failed: %s"):format(
        failure.position,
        failures.text(failure)
      ),
      failure
    )
  elseif failure then
    return nil, message, failure
  end
  return results
end

---Makes each operation on its own. The `timeout` is each request's.
---@param source table[]|fun(): table? a list or an iterator of `{ partition_key, operation }`
---@param options? { concurrency?: integer }|tributary.WriteOptions
---@return tributary.BulkResult? result, string? message, tributary.Failure? failure
function Container:bulk(source, options)
  return failures.result(require("tributary.cosmos.bulk")(self, source, options))
end

---@class tributary.QueryOptions: tributary.CallOptions
---@field partition_key? tributary.PartitionKey or the prefix of a hierarchical one
---@field cross_partition? boolean
---@field parameters? table<string, any>
---@field page_size? integer
---@field continuation? string from `cursor:page()` of the same query
---@field session_token? string

---@param sql string
---@param options tributary.QueryOptions
---@return tributary.Cursor
function Container:query(sql, options)
  check.argument(sql, "string", "sql")
  local call, given = Call.begin(options, QUERY_OPTIONS)
  if (given.partition_key ~= nil) == (given.cross_partition == true) then
    check.misuse("a query needs either partition_key or cross_partition = true")
  elseif given.partition_key ~= nil then
    check.partition_key(given.partition_key)
  end
  check.optional(
    given.page_size ~= -1 and given.page_size or nil,
    "positive",
    "page_size, unless it is -1,"
  )
  return Cursor.new(query_pages(self._sender, call, self._native, sql, given))
end

---The items as they change. "now" is fixed before it returns. Failures come from `feed:page()`.
---@param options? tributary.ItemFeedOptions
---@return tributary.Feed
function Container:changes(options)
  return require("tributary.cosmos.item_feed")(self._sender, self._native, options)
end

---The container's properties, as the service gives them.
---@param options? tributary.CallOptions
---@return table? properties, string? message, tributary.Failure? failure
function Container:read_properties(options)
  return self._sender:send(
    Call.begin(options),
    { kind = "read_container", container = self._native }
  )
end

---What another process passes as `session_token` to read this client's writes.
---@return string?
function Container:session_token()
  return (self._native:session_token())
end

---@param sender tributary.Sender
---@param native tributary.core.Container
---@param database_id string
---@param id string
---@return tributary.Container
return function(sender, native, database_id, id)
  sender.names[native] = { database = database_id, container = id }
  return setmetatable(
    { _sender = sender, _native = native, database_id = database_id, id = id },
    Container
  )
end
