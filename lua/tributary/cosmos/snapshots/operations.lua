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
    link = container._link,
    native = container._native,
    retry = retry,
    page_size = page_size,
  }, Operations)
end

---@param call tributary.Call
---@param create boolean
---@return true? ready, string? message, tributary.Failure? failure
function Operations:initialize(call, create)
  return self:send(call, { kind = "ensure_snapshots", create = create and not self.link.read_only })
end

---@param call tributary.Call
---@param request table a snapshot request, without its container
---@return any result, string? message, tributary.Failure? failure
function Operations:send(call, request)
  request.container = self.native
  return self.link:send(call, request, self.retry)
end

---@param call tributary.Call
---@param kind "create_snapshot"|"upsert_snapshot"|"replace_snapshot"
---@param document tributary.Document
---@param if_match string?
---@return string? etag, string? message, tributary.Failure? failure
function Operations:write(call, kind, document, if_match)
  return self:send(
    call,
    { kind = kind, key = document.key, document = document, if_match = if_match }
  )
end

---@param call tributary.Call
---@param key tributary.SnapshotKey
---@param if_match string?
---@return integer? removed, string? message, tributary.Failure? failure
function Operations:delete(call, key, if_match)
  return self:send(call, { kind = "delete_snapshot", key = key, if_match = if_match })
end

---@private
---@param sql string
---@param parameters table<string, any>
---@param session_token string?
---@return tributary.core.QueryRequest
function Operations:query(sql, parameters, session_token)
  return {
    kind = "query",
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
  request.kind = "query_snapshot"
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
