-- A container with hash version 1 looks at only the first 100 bytes of a partition key, so two
-- streams can meet in one partition, where their ids clash. There, a change first reads whose
-- document it would hit, and is then made under that document's etag.
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")

---@class tributary.SharedPartitions
---@field private operations tributary.SnapshotOperations
---@field private logger tributary.Logger
---@field private warned boolean?
---@field private unreadable boolean?
local SharedPartitions = {}
SharedPartitions.__index = SharedPartitions

local HASHED_BYTES = 100

---@param operations tributary.SnapshotOperations
---@param logger tributary.Logger
---@return tributary.SharedPartitions
function SharedPartitions.new(operations, logger)
  return setmetatable({ operations = operations, logger = logger }, SharedPartitions)
end

function SharedPartitions:warn_once()
  local container = self.operations.container
  if not self.warned and container._native:hash_version() == 1 then
    self.warned = true
    self.logger:warn(
      ("the container '%s' hashes only the first 100 bytes of a partition key. Streams that share them cannot hold the same version, and changes cost one more read. `tributary copy` can move the snapshots to a new container"):format(
        container.id
      )
    )
  end
end

---Whether another stream could share the partition of `key`. It reads the container if it must.
---@param call tributary.Call
---@param key tributary.SnapshotKey|tributary.StreamKey
---@return boolean? at_risk, string? message, tributary.Failure? failure
function SharedPartitions:affect(call, key)
  local native = self.operations.container._native
  if native:hash_version() == 2 or #tostring(key.stream or key) < HASHED_BYTES then
    return false
  elseif native:hash_version() == 0 and not self.unreadable then
    local _, message, failure = self.operations:initialize(call, false)
    self.unreadable = failure ~= nil and failure.code == "forbidden"
    if failure and not self.unreadable then
      return nil, message, failure
    end
  end
  self:warn_once()
  return native:hash_version() ~= 2
end

---Calls `change(owner)` with what is stored under `key`, again for as long as it loses a race that
---the caller did not ask to hear of.
---@private
---@param call tributary.Call
---@param key tributary.SnapshotKey
---@param if_match string?
---@param change fun(owner: { etag: string?, foreign: boolean? }, etag: string?): any, string?, tributary.Failure?
---@return any, string?, tributary.Failure?
function SharedPartitions:change(call, key, if_match, change)
  local callers_etag = if_match ~= "*" and if_match or nil
  return failures.result(etag_retry.run(call, math.huge, function()
    local owner, _, unread = self.operations:send(call, { kind = "read_snapshot_owner", key = key })
    if unread then
      return nil, unread
    end
    owner = owner or {}
    local result, _, failure = change(owner, callers_etag or owner.etag)
    if callers_etag or owner.foreign or (if_match and not owner.etag) then
      return result, failure
    end
    return etag_retry.written(result, failure)
  end))
end

---@param call tributary.Call
---@param document tributary.Document
---@param if_match string?
---@return string? etag, string? message, tributary.Failure? failure
function SharedPartitions:write(call, document, if_match)
  return self:change(call, document.key, if_match, function(owner, etag)
    if owner.foreign then
      return failures.fail(
        "conflict",
        "another stream, whose key starts with the same 100 bytes, holds this version: the container has hash version 1"
      )
    elseif if_match and not owner.etag then
      return failures.fail("not_found", "the item does not exist", { reason = "item" })
    end
    return self.operations:write(
      call,
      etag and "replace_snapshot" or "create_snapshot",
      document,
      etag
    )
  end)
end

---@param call tributary.Call
---@param key tributary.SnapshotKey
---@param if_match string?
---@return integer? removed, string? message, tributary.Failure? failure
function SharedPartitions:delete(call, key, if_match)
  return self:change(call, key, if_match, function(owner, etag)
    if not owner.etag then
      return 0
    end
    return self.operations:delete(call, key, etag)
  end)
end

return SharedPartitions
