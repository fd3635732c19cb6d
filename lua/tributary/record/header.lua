-- A frame's header, whose fields docs/formats.md describes. A header is never changed in place, and
-- its copies keep the fields that this release does not know.
local core = require("tributary.core")
local tables = require("tributary.support.tables")

---@class tributary.Header
---@field schema? integer these three are read and written with the state
---@field compatible? integer[]
---@field indexed? tributary.Indexed
---@field indexed_in? integer the write that stored `indexed`
---@field life? string
---@field writes? integer
---@field write_ids? string[]
---@field operations? string[]
---@field lease? tributary.Claim
---@field epoch? string
---@field mail? tributary.Message[]
---@field received? string[]
---@field pending? tributary.Pending
---@field marks? tributary.Mark[]
---@field of_frame? boolean in a backup

---@class tributary.Claim
---@field holder string
---@field duration number
---@field stamp integer
---@field request? string
---@field asked_at? integer
---@field server? string the id of its server record, if it has `notify`
---@field doubt? string
---@field brief? boolean it lasts for a transaction or a few
---@field waiting? string[] the newcomers that are passed a brief hold, in turn

---@class tributary.Message
---@field id string
---@field body string
---@field operation_id? string
---@field pending? tributary.Pending
---@field must_exist? boolean checked on sending, and never stored

---@class tributary.Pending
---@field id string the transaction's
---@field first string a stream key
---@field epoch string
---@field schema? integer these six go with a pending state
---@field compatible? integer[]
---@field indexed? tributary.Indexed
---@field operations? string[]
---@field consumed? string[]
---@field keep? integer

---@class tributary.Mark
---@field id string the transaction's
---@field others string[] stream keys

local headers = {}

local KEPT_WRITE_IDS = 16

local STRINGS = { "string" }
local PENDING = {
  id = "string",
  first = "string",
  epoch = "string",
  ["schema?"] = "count",
  ["compatible?"] = { "count" },
  ["indexed?"] = "table",
  ["operations?"] = STRINGS,
  ["consumed?"] = STRINGS,
  ["keep?"] = "count",
}
local SHAPE = {
  ["schema?"] = "count",
  ["compatible?"] = { "count" },
  ["indexed?"] = "table",
  life = "string",
  writes = "count",
  write_ids = STRINGS,
  ["operations?"] = STRINGS,
  ["lease?"] = {
    holder = "string",
    duration = "number",
    stamp = "number",
    ["request?"] = "string",
    ["asked_at?"] = "number",
    ["server?"] = "string",
    ["doubt?"] = "string",
    ["brief?"] = "boolean",
    ["waiting?"] = STRINGS,
  },
  ["epoch?"] = "string",
  ["mail?"] = {
    { id = "string", body = "string", ["operation_id?"] = "string", ["pending?"] = PENDING },
  },
  ["received?"] = STRINGS,
  ["pending?"] = PENDING,
  ["marks?"] = { { id = "string", others = STRINGS } },
}

---@param value any
---@param shape string|table a type, a list of one shape, or fields
---@return boolean
local function fits(value, shape)
  if type(shape) == "string" then
    return shape == "count" and core.is_whole(value) and value >= 1 or type(value) == shape
  elseif type(value) ~= "table" then
    return false
  elseif shape[1] then
    for position, element in pairs(value) do
      if type(position) ~= "number" or not fits(element, shape[1]) then
        return false
      end
    end
    return true
  end
  for field, inner in pairs(shape) do
    local is_optional = field:sub(-1) == "?"
    local found = value[is_optional and field:sub(1, -2) or field]
    if not (is_optional and found == nil) and not fits(found, inner) then
      return false
    end
  end
  return true
end

---A release without indexes keeps `indexed` even when it changes the state, so the values hold only
---if they came with the last write.
---@param text string
---@return tributary.Header?
function headers.parse(text)
  local header = core.json.decode(text)
  if not fits(header, SHAPE) then
    return nil
  elseif header.indexed and header.indexed_in ~= header.writes then
    header.indexed = nil
  end
  return header
end

---A copy with these changes. `false` and an empty list remove a field.
---@generic T: table
---@param header T?
---@param changes table
---@return T
function headers.with(header, changes)
  local changed = tables.merge(header)
  for field, value in pairs(changes) do
    changed[field] = value and (type(value) ~= "table" or next(value) ~= nil) and value or nil
  end
  return changed
end

---Gives a part of a frame what its header, or the header's pending entry, says about it.
---@param part table?
---@param entry tributary.Header|tributary.Pending|nil
---@return tributary.Stored?
function headers.describe(part, entry)
  if part and entry then
    part.schema, part.compatible, part.indexed = entry.schema or 1, entry.compatible, entry.indexed
  end
  return part
end

---The reverse: `header` as it goes with these states.
---@param header tributary.Header
---@param state tributary.Stored?
---@param pending tributary.Stored?
---@return tributary.Header
function headers.for_states(header, state, pending)
  local function entry_for(entry, stored)
    return stored
        and headers.with(entry, {
          schema = stored.schema,
          compatible = stored.compatible or false,
          indexed = stored.indexed or false,
        })
      or entry
  end
  local described = entry_for(header, state)
  return pending and headers.with(described, { pending = entry_for(header.pending, pending) })
    or described
end

---The latest `count` of `ids`, once those of `more` that it lacks are added. None of `more` is
---forgotten in the write that adds it, however many they are.
---@param ids string[]?
---@param more string[]?
---@param count number
---@return string[]
function headers.remember(ids, more, count)
  local all, known = tables.merge(ids), tables.set_of(ids or {})
  for _, id in ipairs(more or {}) do
    all[#all + 1], known[id] = not known[id] and id or nil, true
  end
  count = math.max(count, #(more or {}))
  return tables.filter(all, function(_, position)
    return position > #all - count
  end)
end

---`header` as the next write's.
---@param header tributary.Header
---@param id string
---@param replaces boolean there is a record, with a header or without
---@return tributary.Header
function headers.count_write(header, id, replaces)
  local writes = (header.writes or 0) + 1
  return headers.with(header, {
    -- All who turn one bare payload into a frame must agree on its life, to compare their writes.
    life = header.life or replaces and "bare" or id,
    writes = writes,
    indexed_in = header.indexed and writes or false,
    write_ids = headers.remember(header.write_ids, { id }, KEPT_WRITE_IDS),
  })
end

---What a header that was read back says about the write of `written`.
---@param found tributary.Header?
---@param written tributary.Header
---@return "applied"|"refused"|"stale"|"unknown"
function headers.fate(found, written)
  if not found or found.life ~= written.life then
    return "unknown"
  elseif found.writes < written.writes then
    return "stale"
  end
  local id = found.write_ids[#found.write_ids - (found.writes - written.writes)]
  return not id and "unknown"
    or id == written.write_ids[#written.write_ids] and "applied"
    or "refused"
end

return headers
