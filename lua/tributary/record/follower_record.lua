-- Where a named follower keeps its positions: one record for each span of the store.
local follower_record = {
  BROOK = "TRIBUTARY.FOLLOWER",
  STORAGE_NAME = "TRIBUTARY.FOLLOWER.V1",
}

---@param stream tributary.StreamKey
---@return boolean
function follower_record.is_one(stream)
  return stream.snapshot_storage_name == follower_record.STORAGE_NAME
end

return follower_record
