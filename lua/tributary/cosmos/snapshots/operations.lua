-- The requests that the snapshot repository makes of its container: one exchange or query each.
local query = require("tributary.cosmos.query")
local tables = require("tributary.support.tables")

---@class tributary.SnapshotOperations
---@field container tributary.Container
---@field private link tributary.Link
---@field private native tributary.core.Container
---@field private retry tributary.RetryPolicy
---@field private page_size integer
local Operations = {}
Operations.__index = Operations

-- Queries also name the stream, since two streams can share a partition.
local OF_STREAM = " FROM c WHERE c.snapshotPartitionKey = @stream"
local FILTER_FIELDS = {
  brook_name = "brookName",
  snapshot_storage_name = "projectionType",
  entity_id = "projectionId",
  reducers_hash = "reducersHash",
}

---@param container tributary.Container
---@param retry tributary.RetryPolicy
---@param page_size integer
---@return tributary.SnapshotOperations
function Operations.new(container, retry, page_size)
  return setmetatable({
    container = container,
    link = container.link,
    native = container.native,
    retry = retry,
    page_size = page_size,
  }, Operations)
end

---@param call tributary.Call
---@param create boolean
---@return true? ready, string? message, tributary.Failure? failure
function Operations:initialize(call, create)
  return self.link:send(call, {
    operation = "initialize",
    container = self.native,
    for_snapshots = true,
    create_database = create,
    create_container = create,
  }, self.retry)
end

---@param call tributary.Call
---@param key tributary.SnapshotKey
---@param reading "snapshot"|"snapshot_owner"
---@param session_token string?
---@return table|false|nil document, string? message, tributary.Failure? failure
function Operations:read(call, key, reading, session_token)
  return self.link:send(call, {
    operation = "read_item",
    container = self.native,
    key = key,
    reading = reading,
    session_token = session_token,
  }, self.retry)
end

---@param call tributary.Call
---@param operation "create_item"|"upsert_item"|"replace_item"
---@param document tributary.Document
---@param if_match string?
---@return string|false|nil etag, string? message, tributary.Failure? failure
function Operations:write(call, operation, document, if_match)
  return self.link:send(call, {
    operation = operation,
    container = self.native,
    key = document.key,
    body = document,
    if_match = if_match,
    reading = "etag",
  }, self.retry)
end

---@param call tributary.Call
---@param key tributary.SnapshotKey
---@param if_match string?
---@return boolean? deleted, string? message, tributary.Failure? failure
function Operations:delete(call, key, if_match)
  return self.link:send(
    call,
    { operation = "delete_item", container = self.native, key = key, if_match = if_match },
    self.retry
  )
end

---@param call tributary.Call
---@param stream tributary.StreamKey
---@param versions integer[] at most 100
---@param etags string[]?
---@return { [integer]: boolean, resent: boolean }? deleted, string? message, tributary.Failure? failure
function Operations:delete_batch(call, stream, versions, etags)
  return self.link:send(call, {
    operation = "delete_batch",
    container = self.native,
    partition_key = tostring(stream),
    versions = versions,
    etags = etags,
    reading = "deletions",
  }, self.retry)
end

---@private
---@param sql string
---@param parameters table<string, any>
---@param session_token string?
---@return tributary.core.Request
function Operations:query(sql, parameters, session_token)
  return {
    operation = "query",
    container = self.native,
    partition_key = parameters["@stream"],
    body = { query = sql, parameters = query.parameter_list(parameters) },
    page_size = self.page_size,
    session_token = session_token,
  }
end

---Pages that each hold the highest snapshot, or nothing yet.
---@param call tributary.Call
---@param stream tributary.StreamKey
---@param at_most integer?
---@param session_token string?
---@return fun(): table?, string?, tributary.Failure?
function Operations:highest(call, stream, at_most, session_token)
  local sql = "SELECT TOP 1 *"
    .. OF_STREAM
    .. (at_most and " AND c.version <= @at_most" or "")
    .. " ORDER BY c.version DESC"
  local request =
    self:query(sql, { ["@stream"] = tostring(stream), ["@at_most"] = at_most }, session_token)
  request.reading = "first_snapshot"
  return query.replies(self.link, call, request, self.retry)
end

---Pages of `{ id, _etag }`.
---@param call tributary.Call
---@param stream tributary.StreamKey
---@param session_token string?
---@return tributary.Pager
function Operations:list_stream(call, stream, session_token)
  return query.pages(
    self.link,
    call,
    self:query(
      "SELECT c.id, c._etag" .. OF_STREAM,
      { ["@stream"] = tostring(stream) },
      session_token
    ),
    self.retry
  )
end

---Pages of `{ id, snapshotPartitionKey }`. Across partitions the gateway has no DISTINCT or ORDER
---BY.
---@param call tributary.Call
---@param filter tributary.StreamFilter
---@param session_token string?
---@return tributary.Pager
function Operations:list_container(call, filter, session_token)
  local sql, parameters =
    "SELECT c.id, c.snapshotPartitionKey FROM c WHERE c.type = @type", { ["@type"] = "snapshot" }
  for _, part in ipairs(tables.sorted_keys(filter)) do
    sql = ("%s AND c.%s = @%s"):format(sql, FILTER_FIELDS[part], part)
    parameters["@" .. part] = filter[part]
  end
  return query.pages(self.link, call, self:query(sql, parameters, session_token), self.retry)
end

return Operations
