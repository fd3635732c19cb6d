-- The change feed of a SQLite file. From the beginning, it first walks the keys for snapshots that are
-- older than the file's feed, and then goes by sequence.
local core = require("tributary.core")
local entries = require("tributary.sqlite.entries")
local failures = require("tributary.support.failure")
local key_parts = require("tributary.support.key_parts")

---@class tributary.SqlitePlace
---@field id integer of the file's feed
---@field sequence integer the last that was read
---@field since integer what was modified earlier is passed over
---@field stream string? while it walks the keys, the last one's
---@field version integer? without it, the walk goes on after that stream

local feed = {}

local FIRST_SEQUENCE = 1
local DEFAULT_PAGE_SIZE, PAGE_BYTES = 100, 4 * 1024 * 1024

---@param place tributary.SqlitePlace
---@return string
local function encode(place)
  local text = ("%d %d %d"):format(place.id, place.sequence, place.since)
  local version = place.version and ("%d"):format(place.version) or ""
  return place.stream and text .. " " .. version .. " " .. place.stream or text
end

---@param position string
---@return tributary.SqlitePlace?
local function decode(position)
  local id, sequence, since, rest = position:match("^(%d+) (%d+) (%d+)(.*)$")
  local version, stream = (rest or ""):match("^ (%d*) (.*)$")
  local place =
    { id = id, sequence = sequence, since = since, version = version ~= "" and version or nil }
  for field, digits in pairs(place) do
    place[field] = tonumber(digits)
    if not core.is_whole(place[field]) then
      return nil
    end
  end
  place.stream = stream
  return (rest == "" or stream) and place or nil
end

---@param repository tributary.SqliteRepository
---@param call tributary.Call
---@param position string
---@return { place: tributary.SqlitePlace, head: table }? found, tributary.Failure? failure
local function locate(repository, call, position)
  local place, head, _, failure = decode(position), repository:run(call, "describe_feed")
  if not head then
    return nil, failure
  elseif place and head.id ~= 0 and place.id == head.id and place.sequence <= head.sequence then
    return { place = place, head = head }
  end
  local text = "the position is not one of this file, which may have been made again or restored"
  return nil, failures.new("argument", text, { reason = "continuation" })
end

---@param repository tributary.SqliteRepository
---@param call tributary.Call
---@param from "beginning"|"now"|number
---@param terms? { read_only: boolean? }
---@return string? position, tributary.Failure? failure
function feed.start(repository, call, from, terms)
  local head, _, failure = repository:run(call, "describe_feed")
  if head and head.id == 0 and terms and terms.read_only then
    local text = "the file has no feed yet, and a read_only host cannot add its tables. "
      .. "Call changes() once on a host that may write"
    return nil, failures.new("forbidden", text, { reason = "read_only" })
  elseif head and head.id == 0 then
    _, _, failure = repository:change(call, "add_feed")
    if not failure then
      head, _, failure = repository:run(call, "describe_feed")
    end
  end
  if failure then
    return nil, failures.not_applied(failure)
  end
  return encode({
    id = head.id,
    sequence = from == "now" and head.sequence or FIRST_SEQUENCE,
    since = type(from) == "number" and math.floor(from) or 0,
    stream = from ~= "now" and head.snapshots > 0 and "" or nil,
  })
end

---@param repository tributary.SqliteRepository
---@param call tributary.Call
---@param change table from `list_changes`
---@param filter tributary.StreamFilter
---@return tributary.FeedRow|false|nil row false if it has been written again since it was listed
---@return tributary.Failure? failure
local function row_of(repository, call, change, filter)
  local stream = core.parse_stream_key(change.stream)
  if stream and not key_parts.match(stream, filter) then
    return nil
  elseif not stream or not change.version then
    return nil, entries.damage(change.stream, stream)
  end
  local envelope, _, failure = repository:read(call, stream:at(change.version), {})
  if not envelope then
    return nil, failure
  end
  return envelope.etag == change.etag
    and { key = envelope.key, envelope = envelope, sequence = change.sequence }
end

---@param repository tributary.SqliteRepository
---@param call tributary.Call
---@param position string
---@param filter tributary.StreamFilter
---@param terms tributary.Terms
---@return tributary.FeedPage? page, tributary.Failure? failure
function feed.read(repository, call, position, filter, terms)
  local found, unlocated = locate(repository, call, position)
  if not found then
    return nil, unlocated
  end
  local place, limit = found.place, terms.page_size or DEFAULT_PAGE_SIZE
  local changes, _, unlisted =
    repository:run(call, "list_changes", limit, place.sequence, place.stream, place.version)
  if not changes then
    return nil, unlisted
  end

  local rows, bytes, is_walking, has_more = {}, 0, place.stream ~= nil, changes.is_full
  for _, change in ipairs(changes) do
    if bytes >= PAGE_BYTES then
      has_more = true
      break
    elseif is_walking then
      place.stream, place.version = change.stream, change.version
    else
      place.sequence = change.sequence
    end
    local comes_later = is_walking and change.sequence ~= FIRST_SEQUENCE
    if not comes_later and change.modified_at >= place.since then
      local row, failure = row_of(repository, call, change, filter)
      if failure and not (failure.code == "corrupt" and terms.on_corrupt) then
        return nil, failure
      elseif failure then
        terms.on_corrupt(failure)
      elseif row then
        rows[#rows + 1], bytes = row, bytes + #row.envelope.data
      end
      has_more = has_more or row == false and not is_walking
    end
  end
  if not has_more then
    place.stream, place.version = nil, nil
  end
  return { rows = rows, position = encode(place), caught_up = not (has_more or is_walking) }
end

---@param repository tributary.SqliteRepository
---@param call tributary.Call
---@param position string
---@return integer? lag, tributary.Failure? failure
function feed.lag(repository, call, position)
  local found, failure = locate(repository, call, position)
  if not found then
    return nil, failure
  end
  local place, head = found.place, found.head
  return head.sequence - place.sequence + (place.stream and head.snapshots or 0)
end

return feed
