-- Snapshots in a Cosmos container, in the documents of the .NET provider.
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local entry_pages = require("tributary.cosmos.snapshots.entries")
local failures = require("tributary.support.failure")
local search = require("tributary.cosmos.snapshots.search")
local SharedPartitions = require("tributary.cosmos.snapshots.shared_partitions")

---@class tributary.SnapshotMappers
---@field write_model_to_storage_model fun(write: tributary.WriteModel): tributary.StorageModel
---@field storage_model_to_document fun(model: tributary.StorageModel): tributary.Document
---@field document_to_envelope fun(document: tributary.Document, key: tributary.SnapshotKey): tributary.Envelope

---@class tributary.CosmosRepository: tributary.Repository
---@field private operations tributary.SnapshotOperations
---@field private mappers tributary.SnapshotMappers
---@field private shared tributary.SharedPartitions
local Repository = { format = "cosmos-db" }
Repository.__index = Repository

local BATCH_SIZE = 100
-- From here on Cosmos rounds `version`, and its ordering cannot be trusted.
local ROUNDED_FROM = 2 ^ 53

---@param operations tributary.SnapshotOperations
---@param mappers tributary.SnapshotMappers
---@param logger tributary.Logger
---@return tributary.CosmosRepository
function Repository.new(operations, mappers, logger)
  return setmetatable({
    operations = operations,
    mappers = mappers,
    shared = SharedPartitions.new(operations, logger),
  }, Repository)
end

---@param call tributary.Call
---@param create boolean
---@return true? ready, string? message, tributary.Failure? failure
function Repository:initialize(call, create)
  local ready, message, failure = self.operations:initialize(call, create)
  if not ready then
    return nil, message, failure
  end
  self.shared:warn_once()
  return true
end

function Repository:read(call, key, terms)
  local document, message, failure = self.operations:send(call, {
    kind = "read_snapshot",
    key = key,
    session_token = terms.session_token,
    if_none_match = terms.if_none_match,
  })
  if not document then
    return document, message, failure
  elseif document.version ~= key.version then
    return failures.fail("corrupt", "the reply for " .. tostring(key) .. " holds another version")
  end
  return self.mappers.document_to_envelope(document, key)
end

---@private
---@return tributary.Envelope? envelope, string? message, tributary.Failure? failure
function Repository:latest_by_listing(call, stream, terms)
  local listing, _, unlisted = self:list(call, stream, terms)
  if not listing then
    return nil, unlisted and unlisted.message, unlisted
  end
  for position = #listing.versions, 1, -1 do
    local version = listing.versions[position]
    if version <= (terms.at_most or version) then
      local envelope, message, failure = self:read(call:renew(), stream:at(version), terms)
      if envelope or failure then
        return envelope or nil, message, failure
      end
    end
  end
  return nil
end

function Repository:latest(call, stream, terms)
  local at_most = terms.at_most
  local after = (terms.newer_than or ROUNDED_FROM) < ROUNDED_FROM and terms.newer_than or nil
  if terms.if_none_match then
    local rows = self.operations:highest_etag(call, stream, at_most, after, terms.session_token)
    local entry, message, failure = Cursor.new(entry_pages(rows, terms, stream)):next()
    if not entry then
      return nil, message, failure
    elseif entry.etag == terms.if_none_match and entry.key.version < ROUNDED_FROM then
      return false
    end
  end
  local next_reply = self.operations:highest(call, stream, at_most, after, terms.session_token)
  while true do
    local reply, message, failure = next_reply()
    local document = reply and reply.document
    if not reply then
      return nil, message, failure
    elseif
      document
      and (document.version >= ROUNDED_FROM or document.version > (at_most or ROUNDED_FROM))
    then
      return self:latest_by_listing(call, stream, terms)
    elseif document then
      return self.mappers.document_to_envelope(document, stream:at(document.version))
    end
  end
end

function Repository:write(call, key, envelope, terms)
  local mappers, if_match = self.mappers, terms.if_match
  local document = mappers.storage_model_to_document(
    mappers.write_model_to_storage_model({ key = key, envelope = envelope })
  )
  local etag, message, failure
  if terms.if_absent then
    etag, message, failure = self.operations:write(call, "create_snapshot", document)
  else
    local at_risk
    at_risk, message, failure = self.shared:affect(call, key)
    if at_risk then
      etag, message, failure = self.shared:write(call, document, if_match)
    elseif not failure then
      -- An upsert would ignore If-Match for a deleted snapshot, and bring it back.
      etag, message, failure = self.operations:write(
        call,
        if_match and "replace_snapshot" or "upsert_snapshot",
        document,
        if_match
      )
    end
  end
  if failure and failure.code == "not_found" and failure.reason == "item" then
    return failures.fail(
      "precondition_failed",
      "the etag is stale: the snapshot was deleted",
      failure
    )
  elseif not etag then
    return nil, message, failure
  end
  return etag
end

function Repository:delete(call, key, terms)
  local at_risk, message, failure = self.shared:affect(call, key)
  if failure then
    return nil, message, failure
  end
  return (at_risk and self.shared or self.operations):delete(call, key, terms.if_match)
end

function Repository:list(call, stream, terms)
  local next_rows = self.operations:list_stream(call, stream, terms.session_token)
  local entries, versions, etags, times =
    Cursor.new(entry_pages(next_rows, terms, stream)), {}, {}, {}
  while true do
    local entry, message, failure = entries:next()
    if failure then
      return nil, message, failure
    elseif not entry then
      return { versions = core.sort_versions(versions), etags = etags, times = times }
    end
    local version = entry.key.version
    versions[#versions + 1], etags[version], times[version] =
      version, entry.etag or "*", entry.modified_at
  end
end

---A snapshot that is gone counts as removed by us if an attempt of ours got no verdict.
---@private
---@param call tributary.Call
---@param key tributary.SnapshotKey
---@param batch_was_resent boolean?
---@return integer? removed, tributary.Failure? failure
function Repository:delete_singly(call, key, batch_was_resent)
  local count, _, failure = self:delete(call:renew(), key, {})
  if failure and (failure.code ~= "outcome_unknown" or failure.status ~= 404) then
    return nil, failure
  end
  return (failure or batch_was_resent) and 1 or count
end

---One snapshot that is already gone sinks a batch, so what is left of it is deleted singly.
---@private
---@param call tributary.Call
---@param stream tributary.StreamKey
---@param versions integer[]
---@param etags string[]?
---@return integer removed, tributary.Failure? failure
function Repository:delete_batch(call, stream, versions, etags)
  local deleted, _, refusal = self.operations:send(call:renew(), {
    kind = "delete_snapshots",
    partition_key = tostring(stream),
    stream = stream,
    versions = versions,
    etags = etags,
  })
  if refusal and refusal.code ~= "bad_request" then
    return 0, refusal
  end
  local removed = 0
  for position, version in ipairs(versions) do
    if deleted and deleted[position] then
      removed = removed + 1
    else
      local count, failure =
        self:delete_singly(call, stream:at(version), deleted and deleted.resent)
      if not count then
        return removed, failure
      end
      removed = removed + count
    end
  end
  return removed
end

function Repository:delete_listed(call, stream, listing)
  local versions, etags = listing.versions, listing.etags or {}
  local at_risk, _, failure = self.shared:affect(call:renew(), stream)
  local removed, first = 0, 1
  while versions[first] and not failure do
    local batch, guards = {}, at_risk and {} or nil
    for position = 1, math.min(BATCH_SIZE, #versions - first + 1) do
      batch[position] = versions[first + position - 1]
      if guards then
        guards[position] = etags[batch[position]]
      end
    end
    local count
    count, failure = self:delete_batch(call, stream, batch, guards)
    removed, first = removed + count, first + BATCH_SIZE
  end
  if failure then
    failure.removed = removed
    return nil, failure.message, failure
  end
  return removed
end

function Repository:entries(call, filter, terms)
  local next_rows, bookmark = self.operations:list_container(call, filter, terms)
  return entry_pages(next_rows, terms), bookmark
end

function Repository:location()
  local container = self.operations.container
  return container.database_id .. "/" .. container.id
end

function Repository:find(call, type_key, wanted, terms)
  local sql, parameters = search.rows_query(type_key, wanted)
  local next_documents, bookmark = self.operations:search(call, sql, parameters, terms)
  return search.rows(next_documents), bookmark
end

function Repository:count(call, type_key, wanted, terms)
  local sql, parameters = search.count_query(type_key, wanted)
  local count, _, failure = Cursor.new(self.operations:search(call, sql, parameters, terms)):next()
  if not failure and not core.is_whole(count) then
    return failures.fail("unavailable", "the reply to a count is not a number")
  end
  return failures.result(count, failure)
end

function Repository:feed_spans(call)
  return failures.result(self.operations:feed():spans(call))
end

function Repository:start_feed(call, from)
  return failures.result(self.operations:feed():start(call, from))
end

function Repository:clip_feed(position, span)
  return core.clip_feed(self.operations.container._native, position, span.min, span.max)
end

function Repository:read_feed(call, position, filter, terms)
  local page, failure = self.operations:feed():read(call, position, terms, filter)
  if not page then
    return failures.pass(failure)
  end
  local rows, to_envelope = {}, self.mappers.document_to_envelope
  for _, row in ipairs(page.rows) do
    local document = row.document
    if failures.is(document) then
      document.key = row.key
      if not terms.on_corrupt then
        return failures.pass(document)
      end
      terms.on_corrupt(document)
    else
      rows[#rows + 1], row.envelope, row.document = row, to_envelope(document, row.key), nil
    end
  end
  page.rows = rows
  return page
end

function Repository:feed_lag(call, position)
  return failures.result(self.operations:feed():lag(call, position))
end

function Repository:session_token()
  return self.operations.container:session_token()
end

return Repository
