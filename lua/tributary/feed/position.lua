-- Where a feed stands, and the text for that. No I/O.
local continuation = require("tributary.store.continuation")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local key_parts = require("tributary.support.key_parts")

---It is never changed.
---@class tributary.Position
---@field at string the repository's
---@field undecided table<string, tributary.Undecided> by snapshot key
---@field started integer? a Unix time, for as long as it looks for transactions that straddle its start

local positions = {}

local MAX_BYTES, MAX_SEQUENCE = 1024 * 1024, 2 ^ 52

---@param at string
---@param started integer?
---@return tributary.Position
function positions.new(at, started)
  return { at = at, undecided = {}, started = started }
end

---@param source tributary.FeedSource
---@param position tributary.Position
---@return string
function positions.encode(source, position)
  local started = position.started and ("%d"):format(position.started) or ""
  local text = assert(core.json.encode(position.undecided))
    .. "\n"
    .. started
    .. "\n"
    .. position.at
  return continuation.of(source.query, text)
end

---Refuses a position whose text `decode` would refuse. Only its undecided records can make it so long.
---@param source tributary.FeedSource
---@param position tributary.Position
---@return tributary.Failure?
function positions.check(source, position)
  if #positions.encode(source, position) > MAX_BYTES then
    local text = "the feed's position would be over 1 MiB, since so many transactions are undecided. "
      .. "It goes on once some have been settled"
    return failures.new("too_large", text)
  end
end

---A stranger's entry must not make the feed read a key that it would not show.
---@param source tributary.FeedSource
---@param name any
---@param entry any
---@return boolean
local function is_sound(source, name, entry)
  local key = type(name) == "string" and core.parse_snapshot_key(name)
  return key
      and key_parts.match(key.stream, source.filter)
      and source:shows(key)
      and type(entry) == "table"
      and type(entry.etag) == "string"
      and core.is_whole(entry.sequence)
      and math.abs(entry.sequence) < MAX_SEQUENCE
      and core.is_whole(entry.since)
      and type(entry.patience) == "number"
    or false
end

---@param source tributary.FeedSource
---@param text string
---@return tributary.Position? position, tributary.Failure? failure
function positions.decode(source, text)
  local json, started, at = (continuation.position_of(source.query, text, MAX_BYTES) or ""):match(
    "^([^\n]*)\n(%d*)\n(.*)$"
  )
  local undecided = json and core.json.decode(json)
  started = tonumber(started or "")
  if type(undecided) ~= "table" or started and not core.is_whole(started) then
    return nil, continuation.refusal()
  end
  for name, entry in pairs(undecided) do
    if not is_sound(source, name, entry) then
      return nil, continuation.refusal()
    end
  end
  return { at = at, undecided = undecided, started = started }
end

return positions
