-- The snapshot store that both built-in providers give. It checks arguments and holds the rules; a
-- repository does the storing.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")
local new_envelope = require("tributary.store.envelope")
local tables = require("tributary.support.tables")

---@class tributary.Store
---@field format string
---@field supports_conditions boolean
---@field package _repository tributary.Repository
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
local KEY_OPTIONS = Call.options({ session_token = "string", if_none_match = "string" })
local LATEST_OPTIONS = Call.options({ session_token = "string", at_most = "number" })
local WRITE_OPTIONS =
  Call.options({ if_absent = "boolean", if_match = "string", resend = "boolean" })
local DELETE_OPTIONS = Call.options({ if_match = "string", resend = "boolean" })
local PRUNE_OPTIONS = Call.options({ keep_last = "number", dry_run = "boolean" })

---@param etag string?
---@return boolean
local function is_unusable(etag)
  return etag ~= nil and (core.is_blank(etag) or core.printable(etag) ~= etag)
end

local UNUSABLE = " is blank, or has a control character such as a line break"

---@param key tributary.SnapshotKey
---@param options? { session_token?: string, if_none_match?: string }|tributary.CallOptions
---@return tributary.Envelope|false|nil envelope false if `if_none_match` is still its etag
---@return string? message, tributary.Failure? failure
function Store:read(key, options)
  check.argument(key, KEY, "key")
  local call, given = Call.begin(options, KEY_OPTIONS)
  if is_unusable(given.if_none_match) then
    return failures.new("argument", "if_none_match" .. UNUSABLE)
  end
  return self._repository:read(call, key, given)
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
  return self._repository:latest(
    call,
    stream,
    { at_most = given.at_most and bound.version, session_token = given.session_token }
  )
end

---Overwrites, unless `if_absent` or `if_match` says otherwise.
---@param key tributary.SnapshotKey
---@param envelope tributary.Envelope
---@param options? { if_absent?: boolean, if_match?: string }|tributary.WriteOptions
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
    return failures.new("argument", "if_match" .. UNUSABLE)
  end
  return self._repository:write(
    call,
    key,
    checked,
    { if_absent = given.if_absent, if_match = given.if_match }
  )
end

---@param key tributary.SnapshotKey
---@param options? { if_match?: string }|tributary.WriteOptions
---@return integer? removed, string? message, tributary.Failure? failure
function Store:delete(key, options)
  check.argument(key, KEY, "key")
  local call, given = Call.begin(options, DELETE_OPTIONS)
  if is_unusable(given.if_match) then
    return failures.new("argument", "if_match" .. UNUSABLE)
  end
  return self._repository:delete(call, key, { if_match = given.if_match })
end

---@param stream tributary.StreamKey
---@param options? { session_token?: string }|tributary.CallOptions
---@return integer[]? versions, string? message, tributary.Failure? failure
function Store:versions(stream, options)
  check.argument(stream, STREAM, "stream")
  local call, given = Call.begin(options, READ_OPTIONS)
  local listing, message, failure = self._repository:list(call, stream, given)
  if not listing then
    return nil, message, failure
  end
  return listing.versions
end

---Lists first, so that a snapshot written meanwhile is never removed.
---@param repository tributary.Repository
---@param call tributary.Call
---@param stream tributary.StreamKey
---@param choose fun(versions: integer[]): integer[]
---@param dry_run boolean?
---@return integer|integer[]|nil removed, string? message, tributary.Failure? failure
local function remove(repository, call, stream, choose, dry_run)
  local listing, _, failure = repository:list(call, stream, {})
  local removed
  if listing and dry_run then
    return choose(listing.versions)
  elseif listing then
    listing.versions = choose(listing.versions)
    removed, _, failure = repository:delete_listed(call, stream, listing)
  end
  if failure then
    failure.removed = failure.removed or 0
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
  return remove(self._repository, Call.begin(options), stream, function(versions)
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
  return remove(self._repository, call, stream, function(versions)
    return core.select_for_pruning(versions, kept_moduli, keep_last)
  end, given.dry_run)
end

---@param repository tributary.Repository
---@param filter tributary.StreamFilter?
---@param options table?
---@return tributary.Pager
local function key_pages(repository, filter, options)
  local parts = tables.merge(check.options(filter, FILTER))
  local call, given = Call.begin(options, READ_OPTIONS)
  local valid, message, failure = core.stream_key(
    parts.brook_name or "",
    parts.snapshot_storage_name or "",
    parts.entity_id or "",
    parts.reducers_hash or ""
  )
  return valid and repository:keys(call, parts, given)
    or function()
      return nil, message, failure
    end
end

---The keys of every snapshot in the matching streams, in no set order. It holds one page at a time.
---@param filter? tributary.StreamFilter
---@param options? { session_token?: string }|tributary.CallOptions
---@return tributary.Cursor
function Store:keys(filter, options)
  return Cursor.new(key_pages(self._repository, filter, options))
end

---The matching streams, each once, in no set order.
---@param filter? tributary.StreamFilter
---@param options? { session_token?: string }|tributary.CallOptions
---@return tributary.Cursor
function Store:streams(filter, options)
  local next_keys, seen = key_pages(self._repository, filter, options), {}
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
  return self._repository:session_token()
end

---@param repository tributary.Repository
---@return tributary.Store
return function(repository)
  return setmetatable({ format = repository.format, _repository = repository }, Store)
end
