-- Which of a target's snapshots `copy --follow` wrote. A time cannot tell a copy from a game's save,
-- and a document has no room for a mark, so the copy keeps a log of digests at the target. It logs each
-- write before making it, and can therefore be killed at any moment. A lost entry only makes it refuse.
local continuation = require("tributary.store.continuation")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local follower_record = require("tributary.record.follower_record")

---Keys and payloads are known by their digests. Lists hold a key's, then its payload's, and so on.
---@class tributary.CopyLog
---@field private store tributary.Store
---@field private stream tributary.StreamKey
---@field private options tributary.CallOptions
---@field private copied table<integer, integer> by key, what the target was last seen to have
---@field private intended table<integer, table<integer, true>> by key, what it may have got since
---@field private unlogged integer[] what was added to `copied` since the last entry
---@field private keys integer how many `copied` has
---@field private entries integer how many the log has
---@field private version integer the last entry's
local CopyLog = {}
CopyLog.__index = CopyLog

local LOG_NAME = "~copy" -- no follower can have it
local KEYS_IN_AN_ENTRY = 10000
local SPARE_ENTRIES, KEYS_FOR_A_SPARE_ENTRY = 100, 200

---@param text string
---@return integer digest of 52 bits, which every Lua holds exactly
local function digest_of(text)
  local bytes = core.frame.digest(text)
  local number = bytes:byte(1) % 16
  for position = 2, 7 do
    number = number * 256 + bytes:byte(position)
  end
  return number
end

---@param envelope tributary.Envelope
---@return integer key, integer payload
local function digests_of(envelope)
  return digest_of(tostring(envelope.key)),
    digest_of((envelope.data_content_type or "") .. "\n" .. envelope.data)
end

---@param list any
---@param fn fun(key: integer, payload: integer)
local function each_pair(list, fn)
  for position = 2, type(list) == "table" and #list or 0, 2 do
    if core.is_whole(list[position - 1]) and core.is_whole(list[position]) then
      fn(list[position - 1], list[position])
    end
  end
end

---@param list integer[]
---@param key integer
---@param payload integer
local function add_pair(list, key, payload)
  list[#list + 1], list[#list + 2] = key, payload
end

---@param stream tributary.StreamKey
---@return boolean
function CopyLog.is_one(stream)
  return follower_record.is_one(stream) and stream.reducers_hash == LOG_NAME
end

---@private
---@param key integer
---@param payload integer
function CopyLog:set_copied(key, payload)
  self.keys, self.copied[key] = self.keys + (self.copied[key] and 0 or 1), payload
end

---@private
---@param key integer
---@param payload integer
function CopyLog:set_intended(key, payload)
  self.intended[key] = self.intended[key] or {}
  self.intended[key][payload] = true
end

---Each entry adds to what was copied, and has all that was intended at its time.
---@private
---@param data string
function CopyLog:replay(data)
  local entry = core.json.decode(data)
  if type(entry) == "table" then
    self.intended = {}
    each_pair(entry.copied, function(key, payload)
      self:set_copied(key, payload)
    end)
    each_pair(entry.intended, function(key, payload)
      self:set_intended(key, payload)
    end)
  end
end

---Reads what earlier runs with that source and filter have logged.
---@param source tributary.Store
---@param filter tributary.StreamFilter?
---@param store tributary.Store the target
---@param options tributary.CallOptions
---@return tributary.CopyLog? copy_log, tributary.Failure? failure
function CopyLog.load(source, filter, store, options)
  local named = assert(core.json.encode({ continuation.store_of(source._repository), filter }))
  local id = ("%d"):format(digest_of(named))
  local stream =
    assert(core.stream_key(follower_record.BROOK, follower_record.STORAGE_NAME, id, LOG_NAME))
  local versions, unlisted = failures.outcome(store:versions(stream, options))
  if not versions then
    return nil, unlisted
  end
  local self = setmetatable({
    store = store,
    stream = stream,
    options = options,
    copied = {},
    intended = {},
    unlogged = {},
    keys = 0,
    entries = #versions,
    version = versions[#versions] or 0,
  }, CopyLog)
  for _, version in ipairs(versions) do
    local envelope, failure = failures.outcome(store:read(stream:at(version), options))
    if envelope then
      self:replay(envelope.data)
    elseif failure and failure.code ~= "corrupt" then
      return nil, failure
    end
  end
  return self
end

---@private
---@param copied integer[]
---@return tributary.Failure?
function CopyLog:append(copied)
  local intended = {}
  for key, payloads in pairs(self.intended) do
    for payload in pairs(payloads) do
      add_pair(intended, key, payload)
    end
  end
  local envelope = {
    data = assert(core.json.encode({ copied = copied, intended = intended })),
    data_content_type = "application/json",
  }
  self.version, self.entries = self.version + 1, self.entries + 1
  local options = { timeout = self.options.timeout, if_absent = true }
  local _, failure =
    failures.outcome(self.store:write(self.stream:at(self.version), envelope, options))
  if failure and failure.code == "conflict" then -- a killed run's last entry landed after `load`
    return self:append(copied)
  end
  return failure
end

---Logs everything again, and removes the earlier entries.
---@private
---@return tributary.Failure?
function CopyLog:compact()
  local before, list = self.entries, {}
  for key, payload in pairs(self.copied) do
    add_pair(list, key, payload)
    if #list == 2 * KEYS_IN_AN_ENTRY then
      local failure = self:append(list)
      if failure then
        return failure
      end
      list = {}
    end
  end
  local failure = self:append(list)
  if not failure then
    local options = { timeout = self.options.timeout, keep_last = self.entries - before }
    failure = select(2, failures.outcome(self.store:prune(self.stream, {}, options)))
    self.entries = failure and self.entries or options.keep_last
  end
  return failure
end

---Logs what has been confirmed, and that these are about to be written. None may be until it succeeds.
---@param envelopes tributary.Envelope[]
---@return true? logged, tributary.Failure? failure
function CopyLog:intend(envelopes)
  local has_news = self.unlogged[1] ~= nil
  for _, envelope in ipairs(envelopes) do
    local key, payload = digests_of(envelope)
    if self.copied[key] ~= payload or self.intended[key] then
      self:set_intended(key, payload)
      has_news = true
    end
  end
  if not has_news then
    return true
  end
  local failure
  if self.entries >= SPARE_ENTRIES + self.keys / KEYS_FOR_A_SPARE_ENTRY then
    failure = self:compact()
  else
    failure = self:append(self.unlogged)
  end
  self.unlogged = failure and self.unlogged or {}
  return not failure or nil, failure
end

---The target now has this.
---@param envelope tributary.Envelope
function CopyLog:confirm(envelope)
  local key, payload = digests_of(envelope)
  self.intended[key] = nil
  if self.copied[key] ~= payload then
    self:set_copied(key, payload)
    add_pair(self.unlogged, key, payload)
  end
end

---This was intended, and will not be written.
---@param envelope tributary.Envelope
function CopyLog:withdraw(envelope)
  local key, payload = digests_of(envelope)
  local payloads = self.intended[key] or {}
  payloads[payload] = nil
  self.intended[key] = next(payloads) and payloads or nil
end

---@param existing tributary.Envelope the target's
---@return "own"|"changed"|nil origin nil if the copy has never had that key there
function CopyLog:origin(existing)
  local key, payload = digests_of(existing)
  if self.copied[key] == payload or (self.intended[key] or {})[payload] then
    return "own"
  end
  return self.copied[key] and "changed" or nil
end

---Removes the log.
---@return integer? removed, tributary.Failure? failure
function CopyLog:discard()
  return failures.outcome(self.store:delete_all(self.stream, self.options))
end

return CopyLog
