-- The four parts of a stream key.
local key_parts = {}

---In the order that a key's text has them.
key_parts.NAMES = { "brook_name", "snapshot_storage_name", "entity_id", "reducers_hash" }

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
