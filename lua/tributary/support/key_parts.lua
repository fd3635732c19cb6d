-- The four parts of a stream key.
local core = require("tributary.core")

local key_parts = {}

---In the order that a key's text has them.
key_parts.NAMES = { "brook_name", "snapshot_storage_name", "entity_id", "reducers_hash" }

---The option kinds of a filter.
key_parts.FILTER = {
  brook_name = "string",
  snapshot_storage_name = "string",
  entity_id = "string",
  reducers_hash = "string",
}

---@param filter tributary.StreamFilter
---@return tributary.Failure? failure if no key can have one of its parts
function key_parts.check(filter)
  local _, _, failure = core.stream_key(
    filter.brook_name or "",
    filter.snapshot_storage_name or "",
    filter.entity_id or "",
    filter.reducers_hash or ""
  )
  return failure
end

---@param stream tributary.StreamKey
---@param filter tributary.StreamFilter
---@return boolean
function key_parts.match(stream, filter)
  for part, wanted in pairs(filter) do
    if stream[part] ~= wanted then
      return false
    end
  end
  return true
end

---As a filter, it matches that stream alone.
---@param stream tributary.StreamKey
---@return tributary.StreamFilter
function key_parts.of(stream)
  local parts = {}
  for _, name in ipairs(key_parts.NAMES) do
    parts[name] = stream[name]
  end
  return parts
end

return key_parts
