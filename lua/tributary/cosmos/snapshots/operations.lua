-- The requests that the snapshot repository makes of its container: one exchange or query each.
local core = require("tributary.core")
local query = require("tributary.cosmos.query")
local query_pages = require("tributary.cosmos.query_pages")
local tables = require("tributary.support.tables")

---@class tributary.SnapshotOperations
---@field container tributary.Container
---@field private sender tributary.Sender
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
    sender = container._sender,
    native = container._native,
    retry = retry,
    page_size = page_size,
  }, Operations)
end

---@param call tributary.Call
---@param create boolean
---@return true? ready, string? message, tributary.Failure? failure
function Operations:initialize(call, create)
  return self:send(
    call,
    { kind = "ensure_snapshots", create = create and not self.sender.read_only }
  )
end

---@param call tributary.Call
---@param request table a snapshot request, without its container
---@return any result, string? message, tributary.Failure? failure
function Operations:send(call, request)
  request.container = self.native
  return self.sender:send(call, request, self.retry)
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
    stream = parameters["@stream"] and core.parse_stream_key(parameters["@stream"]),
    body = { query = sql, parameters = query.parameter_list(parameters) },
    page_size = self.page_size,
    session_token = session_token,
    never_hedge = true, -- a lagging region would leave snapshots out, and delete_all would miss them
  }
end

---@param selection string
---@param stream tributary.StreamKey
---@param at_most integer?
---@param after integer?
---@return string sql, table<string, any> parameters
local function highest_query(selection, stream, at_most, after)
  local sql = "SELECT TOP 1 "
    .. selection
    .. OF_STREAM
    .. (at_most and " AND c.version <= @at_most" or "")
    .. (after and " AND c.version > @after" or "")
    .. " ORDER BY c.version DESC"
  return sql, { ["@stream"] = tostring(stream), ["@at_most"] = at_most, ["@after"] = after }
end

---Pages that each hold the highest snapshot, or nothing yet.
---@param call tributary.Call
---@param stream tributary.StreamKey
---@param at_most integer?
---@param after integer?
---@param session_token string?
---@return fun(): table?, string?, tributary.Failure?
function Operations:highest(call, stream, at_most, after, session_token)
  local sql, parameters = highest_query("*", stream, at_most, after)
  local request = self:query(sql, parameters, session_token)
  request.kind, request.never_hedge = "query_snapshot", false
  return query.replies(self.sender, call, request, self.retry)
end

---The same as pages of `{ id, _etag }`.
---@param call tributary.Call
---@param stream tributary.StreamKey
---@param at_most integer?
---@param after integer?
---@param session_token string?
---@return tributary.Pager
function Operations:highest_etag(call, stream, at_most, after, session_token)
  local sql, parameters = highest_query("c.id, c._etag", stream, at_most, after)
  return query.pages(self.sender, call, self:query(sql, parameters, session_token), self.retry)
end

---Pages of `{ id, _etag, _ts }`.
---@param call tributary.Call
---@param stream tributary.StreamKey
---@param session_token string?
---@return tributary.Pager
function Operations:list_stream(call, stream, session_token)
  return query.pages(
    self.sender,
    call,
    self:query(
      "SELECT c.id, c._etag, c._ts" .. OF_STREAM,
      { ["@stream"] = tostring(stream) },
      session_token
    ),
    self.retry
  )
end

---A query that may span partitions, and can be resumed. It is retried as any request for snapshots is.
---@param call tributary.Call
---@param sql string
---@param parameters table<string, any>
---@param terms tributary.Terms
---@param stream? tributary.StreamKey whose partition alone is asked
---@return tributary.Pager, tributary.Bookmark
function Operations:search(call, sql, parameters, terms, stream)
  return query_pages(self, call, self.native, sql, {
    partition_key = stream and tostring(stream),
    parameters = parameters,
    page_size = terms.page_size or self.page_size,
    continuation = terms.position,
    session_token = terms.session_token,
  }, { stream = stream, never_hedge = true }) -- a lagging region would leave snapshots out
end

---@param filter tributary.StreamFilter with all four parts
---@return tributary.StreamKey? stream unless it is too long for a partition key
local function stream_of(filter)
  local stream = core.stream_key(
    filter.brook_name,
    filter.snapshot_storage_name,
    filter.entity_id,
    filter.reducers_hash
  )
  return #tostring(stream) <= core.max_partition_key_bytes and stream or nil
end

---Pages of documents without their payloads.
---@param call tributary.Call
---@param filter tributary.StreamFilter
---@param terms tributary.Terms
---@return tributary.Pager, tributary.Bookmark
function Operations:list_container(call, filter, terms)
  local sql = "SELECT c.id, c.snapshotPartitionKey, c._etag, c._ts, c.dataSizeBytes, c.dataContentType"
    .. " FROM c WHERE c.type = @type"
    .. (terms.since and " AND c._ts >= @since" or "")
  local parameters, parts =
    { ["@type"] = "snapshot", ["@since"] = terms.since }, tables.sorted_keys(filter)
  for _, part in ipairs(parts) do
    sql = ("%s AND c.%s = @%s"):format(sql, FILTER_FIELDS[part], part)
    parameters["@" .. part] = filter[part]
  end
  local stream = #parts == 4 and stream_of(filter) or nil
  if stream then
    sql, parameters["@stream"] = sql .. " AND c.snapshotPartitionKey = @stream", tostring(stream)
  end
  if terms.after_stream then
    sql, parameters["@after"] = sql .. " AND c.snapshotPartitionKey > @after", terms.after_stream
  end
  return self:search(
    call,
    sql .. (terms.in_order and " ORDER BY c.snapshotPartitionKey" or ""),
    parameters,
    terms,
    stream
  )
end

---The jobs on the container's feed. They are retried as any request for snapshots is.
---@return tributary.FeedJobs
function Operations:feed()
  return require("tributary.cosmos.feed_jobs").new(self, self.native)
end

return Operations
