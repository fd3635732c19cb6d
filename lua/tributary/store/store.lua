-- The snapshot store that both built-in providers give. It checks arguments and holds the rules; a
-- repository does the storing.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")
local new_envelope = require("tributary.store.envelope")
local tables = require("tributary.support.tables")

---@class tributary.StreamFilter
---@field brook_name? string
---@field snapshot_storage_name? string
---@field entity_id? string
---@field reducers_hash? string

---Each function returns its result, or nil, a message and a failure. `versions` gives them
---ascending, with whatever `delete_versions` needs to know of them; that one returns how many it
---removed before its failure, if any.
---@class tributary.Repository
---@field format string
---@field read fun(self: any, call: tributary.Call, key: tributary.SnapshotKey, session_token: string?): tributary.Envelope?, string?, tributary.Failure?
---@field latest fun(self: any, call: tributary.Call, stream: tributary.StreamKey, at_most: integer?, session_token: string?): tributary.Envelope?, string?, tributary.Failure?
---@field write fun(self: any, call: tributary.Call, key: tributary.SnapshotKey, envelope: tributary.Envelope, if_absent: boolean?, if_match: string?): string?, string?, tributary.Failure?
---@field delete fun(self: any, call: tributary.Call, key: tributary.SnapshotKey, if_match: string?): integer?, string?, tributary.Failure?
---@field versions fun(self: any, call: tributary.Call, stream: tributary.StreamKey, session_token: string?): integer[]?, any, tributary.Failure?
---@field delete_versions fun(self: any, call: tributary.Call, stream: tributary.StreamKey, versions: integer[], listed: any): integer, tributary.Failure?
---@field keys fun(self: any, call: tributary.Call, filter: tributary.StreamFilter, session_token: string?): tributary.Pager
---@field session_token fun(self: any): string?

---@class tributary.Store
---@field format string
---@field supports_conditions boolean
---@field private repository tributary.Repository
local Store = { __name = "tributary.store", supports_conditions = true }
Store.__index = Store

local KEY, STREAM = "tributary.snapshot_key", "tributary.stream_key"
local FILTER = {
  brook_name = "string",
  snapshot_storage_name = "string",
  entity_id = "string",
  reducers_hash = "string",
}
local READ_OPTIONS = Call.options({ session_token = "string" })
local LATEST_OPTIONS = Call.options({ session_token = "string", at_most = "number" })
local WRITE_OPTIONS = Call.options({ if_absent = "boolean", if_match = "string" })
local DELETE_OPTIONS = Call.options({ if_match = "string" })
local PRUNE_OPTIONS = Call.options({ keep_last = "number", dry_run = "boolean" })

---@param repository tributary.Repository
---@return tributary.Store
function Store.new(repository)
  return setmetatable({ format = repository.format, repository = repository }, Store)
end

---@param etag string?
---@return boolean
local function is_unusable(etag)
  return etag ~= nil and (core.is_blank(etag) or core.printable(etag) ~= etag)
end

local UNUSABLE_ETAG = "if_match is blank, or has a control character such as a line break"

---@param key tributary.SnapshotKey
---@param options? { session_token?: string }|tributary.CallOptions
---@return tributary.Envelope? envelope, string? message, tributary.Failure? failure
function Store:read(key, options)
  check.argument(key, KEY, "key")
  local call, given = Call.begin(options, READ_OPTIONS)
  return self.repository:read(call, key, given.session_token)
end

---@param stream tributary.StreamKey
---@param options? { at_most?: integer, session_token?: string }|tributary.CallOptions
---@return tributary.Envelope? envelope, string? message, tributary.Failure? failure
function Store:latest(stream, options)
  check.argument(stream, STREAM, "stream")
  local call, given = Call.begin(options, LATEST_OPTIONS)
  local bound, message, failure = stream:at(given.at_most or 0)
  if not bound then
    return nil, message, failure
  end
  return self.repository:latest(call, stream, given.at_most and bound.version, given.session_token)
end

---Overwrites, unless `if_absent` or `if_match` says otherwise.
---@param key tributary.SnapshotKey
---@param envelope tributary.Envelope
---@param options? { if_absent?: boolean, if_match?: string }|tributary.CallOptions
---@return string? etag, string? message, tributary.Failure? failure
function Store:write(key, envelope, options)
  check.argument(key, KEY, "key")
  local call, given = Call.begin(options, WRITE_OPTIONS)
  if given.if_absent and given.if_match then
    check.misuse("if_absent and if_match exclude each other")
  end
  local checked, message, failure = new_envelope(envelope)
  if not checked then
    return nil, message, failure
  elseif is_unusable(given.if_match) then
    return failures.new("argument", UNUSABLE_ETAG)
  end
  return self.repository:write(call, key, checked, given.if_absent, given.if_match)
end

---@param key tributary.SnapshotKey
---@param options? { if_match?: string }|tributary.CallOptions
---@return integer? removed, string? message, tributary.Failure? failure
function Store:delete(key, options)
  check.argument(key, KEY, "key")
  local call, given = Call.begin(options, DELETE_OPTIONS)
  if is_unusable(given.if_match) then
    return failures.new("argument", UNUSABLE_ETAG)
  end
  return self.repository:delete(call, key, given.if_match)
end

---@param stream tributary.StreamKey
---@param options? { session_token?: string }|tributary.CallOptions
---@return integer[]? versions, string? message, tributary.Failure? failure
function Store:versions(stream, options)
  check.argument(stream, STREAM, "stream")
  local call, given = Call.begin(options, READ_OPTIONS)
  local versions, message, failure = self.repository:versions(call, stream, given.session_token)
  if not versions then
    return nil, message, failure
  end
  return versions
end

---Lists first, so that a snapshot written meanwhile is never removed.
---@private
---@param call tributary.Call
---@param stream tributary.StreamKey
---@param choose fun(versions: integer[]): integer[]
---@param dry_run boolean?
---@return integer|integer[]|nil removed, string? message, tributary.Failure? failure
function Store:remove(call, stream, choose, dry_run)
  local versions, listed, failure = self.repository:versions(call, stream)
  local removed = 0
  if versions and dry_run then
    return choose(versions)
  elseif versions then
    removed, failure = self.repository:delete_versions(call, stream, choose(versions), listed)
  end
  if failure then
    failure.removed = removed
    return nil, failure.message, failure
  end
  return removed
end

---@param stream tributary.StreamKey
---@param options? tributary.CallOptions
---@return integer? removed, string? message, tributary.Failure? failure
function Store:delete_all(stream, options)
  check.argument(stream, STREAM, "stream")
  ---@diagnostic disable-next-line: return-type-mismatch
  return self:remove(Call.begin(options), stream, function(versions)
    return versions
  end)
end

---Keeps the highest `keep_last` versions, and each that a nonzero modulus divides. With `dry_run`
---it removes nothing, and returns the versions that would go.
---@param stream tributary.StreamKey
---@param moduli integer[]
---@param options? { keep_last?: integer, dry_run?: boolean }|tributary.CallOptions
---@return integer|integer[]|nil removed, string? message, tributary.Failure? failure
function Store:prune(stream, moduli, options)
  check.argument(stream, STREAM, "stream")
  check.list(moduli, "number", "moduli")
  local call, given = Call.begin(options, PRUNE_OPTIONS)
  local keep_last, kept_moduli = given.keep_last or 1, tables.merge(moduli)
  if keep_last < 1 or not core.is_whole(keep_last) then
    return failures.new(
      "argument",
      "keep_last is a whole number, 1 or more: delete_all removes everything"
    )
  end
  for _, modulus in ipairs(moduli) do
    if not core.is_whole(modulus) then
      return failures.new("argument", ("the modulus %s is not a whole number"):format(modulus))
    end
  end
  return self:remove(call, stream, function(versions)
    return core.select_for_pruning(versions, kept_moduli, keep_last)
  end, given.dry_run)
end

---@private
---@param filter tributary.StreamFilter?
---@param options table?
---@return tributary.Pager
function Store:key_pages(filter, options)
  local parts = tables.merge(check.options(filter, FILTER))
  local call, given = Call.begin(options, READ_OPTIONS)
  local valid, message, failure = core.stream_key(
    parts.brook_name or "",
    parts.snapshot_storage_name or "",
    parts.entity_id or "",
    parts.reducers_hash or ""
  )
  return valid and self.repository:keys(call, parts, given.session_token)
    or function()
      return nil, message, failure
    end
end

---The keys of every snapshot in the matching streams, in no set order. It holds one page at a time.
---@param filter? tributary.StreamFilter
---@param options? { session_token?: string }|tributary.CallOptions
---@return tributary.Cursor
function Store:keys(filter, options)
  return Cursor.new(self:key_pages(filter, options))
end

---The matching streams, each once, in no set order.
---@param filter? tributary.StreamFilter
---@param options? { session_token?: string }|tributary.CallOptions
---@return tributary.Cursor
function Store:streams(filter, options)
  local next_keys, seen = self:key_pages(filter, options), {}
  return Cursor.new(function()
    local keys, message, failure = next_keys()
    local streams = keys and {}
    for _, key in ipairs(keys or {}) do
      local stream = key.stream
      local text = tostring(stream)
      if streams and not seen[text] then
        seen[text], streams[#streams + 1] = true, stream
      end
    end
    return streams, message, failure
  end)
end

---What another process passes as `session_token` to read this store's writes. SQLite needs none.
---@return string?
function Store:session_token()
  return self.repository:session_token()
end

return Store
