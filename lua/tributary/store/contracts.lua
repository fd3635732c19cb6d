-- The identities that Orleans serializes these types under: an alias, and members by id from 0.

---@class tributary.Contract
---@field alias string
---@field members table<integer, string>

---@param name string
---@param ... string
---@return tributary.Contract
local function contract(name, ...)
  local members = {}
  for position, member in ipairs({ ... }) do
    members[position - 1] = member
  end
  return { alias = "Mississippi.Tributary.Abstractions." .. name, members = members }
end

return {
  stream_key = contract(
    "SnapshotStreamKey",
    "brook_name",
    "snapshot_storage_name",
    "entity_id",
    "reducers_hash"
  ),
  snapshot_key = contract("SnapshotKey", "stream", "version"),
  envelope = contract(
    "SnapshotEnvelope",
    "data",
    "data_content_type",
    "reducer_hash",
    "data_size_bytes"
  ),
}
