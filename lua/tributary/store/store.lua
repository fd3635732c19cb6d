-- The snapshot store that both built-in providers give. It checks arguments and holds the rules; a
-- repository does the storing.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local etags = require("tributary.store.etags")
local failures = require("tributary.support.failure")
local listings = require("tributary.store.listings")
local new_envelope = require("tributary.store.envelope")
local search = require("tributary.store.search")
local sizes = require("tributary.store.sizes")
local tables = require("tributary.support.tables")

---@class tributary.Store
---@field format string
---@field supports_conditions boolean
---@field changes fun(self, filter: tributary.StreamFilter?, options: tributary.StoreChangesOptions?): tributary.Feed
---@field follow fun(self, handler: function, options: tributary.StoreFollowOptions?): tributary.Follower?, string?, tributary.Failure?
---@field decode_change? fun(self, envelope: tributary.Envelope): tributary.Envelope?, string?, tributary.Failure? a wrapper's, for what a feed has read
---@field _services tributary.Resolver its host's. Hosting adds this, `changes` and `follow`, which need leases
---@field _repository tributary.Repository
local Store = { __name = "tributary.store", supports_conditions = true }
Store.__index = Store

local KEY, STREAM = "tributary.snapshot_key", "tributary.stream_key"
local LIST_OPTIONS = Call.options({ session_token = "string", on_corrupt = "function" })
local KEY_OPTIONS = Call.options({ session_token = "string", if_none_match = "string" })
local LATEST_OPTIONS = tables.merge(KEY_OPTIONS, { at_most = "number", newer_than = "number" })
local WRITE_OPTIONS =
  Call.options({ if_absent = "boolean", if_match = "string", resend = "boolean" })
local DELETE_OPTIONS = Call.options({ if_match = "string", resend = "boolean" })
local DELETE_ALL_OPTIONS = Call.options({ on_corrupt = "function" })
local PRUNE_OPTIONS = tables.merge(
  DELETE_ALL_OPTIONS,
  { keep_last = "number", older_than = "seconds", dry_run = "boolean" }
)

---@param key tributary.SnapshotKey
---@param options? { session_token?: string, if_none_match?: string }|tributary.CallOptions
---@return tributary.Envelope|false|nil envelope false if `if_none_match` is still its etag
---@return string? message, tributary.Failure? failure
function Store:read(key, options)
  check.argument(key, KEY, "key")
  local call, given = Call.begin(options, KEY_OPTIONS)
  local unusable = etags.check(given)
  if unusable then
    return failures.pass(unusable)
  end
  return sizes.note(self._repository:read(call, key, given))
end

---@param stream tributary.StreamKey
---@param options? { at_most?: integer, newer_than?: integer, if_none_match?: string, session_token?: string }|tributary.CallOptions
---@return tributary.Envelope|false|nil envelope false if `if_none_match` is its etag
---@return string? message, tributary.Failure? failure
function Store:latest(stream, options)
  check.argument(stream, STREAM, "stream")
  local call, given = Call.begin(options, LATEST_OPTIONS)
  local unusable = etags.check(given)
  if unusable then
    return failures.pass(unusable)
  end
  local terms = { session_token = given.session_token, if_none_match = given.if_none_match }
  for _, name in ipairs({ "at_most", "newer_than" }) do
    local bound, message, failure = stream:at(given[name] or 0)
    if not bound then
      return nil, message, failure
    end
    terms[name] = given[name] and bound.version
  end
  local envelope, message, failure = self._repository:latest(call, stream, terms)
  if envelope and envelope.key.version <= (terms.newer_than or -1) then
    return nil
  elseif envelope and terms.if_none_match and envelope.etag == terms.if_none_match then
    return false
  elseif not failure then
    return sizes.note(envelope)
  end
  return nil, message, failure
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
  end
  local unusable = etags.check(given)
  if unusable then
    return failures.pass(unusable)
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
  local unusable = etags.check(given)
  if unusable then
    return failures.pass(unusable)
  end
  return self._repository:delete(call, key, { if_match = given.if_match })
end

---@param stream tributary.StreamKey
---@param options? { session_token?: string }|tributary.CallOptions
---@return integer[]? versions, string? message, tributary.Failure? failure
function Store:versions(stream, options)
  check.argument(stream, STREAM, "stream")
  local call, given = Call.begin(options, LIST_OPTIONS)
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
---@param given table the call's options
---@param choose fun(listing: tributary.Listing): integer[]
---@return integer|integer[]|nil removed, string? message, tributary.Failure? failure
local function remove(repository, call, stream, given, choose)
  local listing, _, failure = repository:list(call, stream, { on_corrupt = given.on_corrupt })
  local removed
  if listing and given.dry_run then
    return choose(listing)
  elseif listing then
    listing.versions = choose(listing)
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
  local call, given = Call.begin(options, DELETE_ALL_OPTIONS)
  ---@diagnostic disable-next-line: return-type-mismatch
  return remove(self._repository, call, stream, given, function(listing)
    return listing.versions
  end)
end

---Keeps the highest `keep_last` versions, each that a nonzero modulus divides, and each that is not
---yet `older_than`. With `dry_run` it removes nothing, and returns the versions that would go.
---@param stream tributary.StreamKey
---@param moduli integer[]
---@param options? { keep_last?: integer, older_than?: number, dry_run?: boolean }|tributary.CallOptions
---@return integer|integer[]|nil removed, string? message, tributary.Failure? failure
function Store:prune(stream, moduli, options)
  check.argument(stream, STREAM, "stream")
  check.list(moduli, "number", "moduli")
  local call, given = Call.begin(options, PRUNE_OPTIONS)
  local keep_last, kept_moduli = given.keep_last or 1, tables.merge(moduli)
  if keep_last < 1 or not core.is_whole(keep_last) then
    return failures.fail(
      "argument",
      "keep_last is a whole number, 1 or more: delete_all removes everything"
    )
  end
  for _, modulus in ipairs(moduli) do
    if not core.is_whole(modulus) then
      return failures.fail("argument", ("the modulus %s is not a whole number"):format(modulus))
    end
  end
  return remove(self._repository, call, stream, given, function(listing)
    local now, age = os.time(), given.older_than
    return tables.filter(
      core.select_for_pruning(listing.versions, kept_moduli, keep_last),
      function(version)
        return not age or now - (listing.times[version] or now) >= age
      end
    )
  end)
end

---Every snapshot in the matching streams, without its payload, in no set order. It holds one page
---at a time.
---@param filter? tributary.StreamFilter
---@param options? { since?: number }|tributary.ListOptions
---@return tributary.Cursor
function Store:entries(filter, options)
  return listings.entries(self._repository, filter, options)
end

---The keys of those.
---@param filter? tributary.StreamFilter
---@param options? tributary.ListOptions
---@return tributary.Cursor
function Store:keys(filter, options)
  return listings.keys(self._repository, filter, options)
end

---The matching streams, each once, in no set order. It has continuations only with a `page_size`.
---@param filter? tributary.StreamFilter
---@param options? tributary.ListOptions
---@return tributary.Cursor
function Store:streams(filter, options)
  return listings.streams(self._repository, filter, options)
end

---The entities of one type whose index values meet every condition.
---@param filter tributary.StreamFilter with every part but the entity id
---@param query? tributary.IndexQuery
---@param options? tributary.PageOptions
---@return tributary.Cursor
function Store:find(filter, query, options)
  return search.find(self._repository, filter, query, options)
end

---How many those are.
---@param filter tributary.StreamFilter
---@param query? { where?: table<string, tributary.IndexValue|tributary.Bounds> }
---@param options? { session_token?: string }|tributary.CallOptions
---@return integer? count, string? message, tributary.Failure? failure
function Store:count(filter, query, options)
  return search.count(self._repository, filter, query, options)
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
