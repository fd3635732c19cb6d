-- What a store has in each stream that passes the command line's filters.
local survey = {}

---@class tributary.cli.Summary
---@field stream tributary.StreamKey
---@field key string
---@field snapshots integer
---@field version integer the highest
---@field data_size_bytes integer of all
---@field modified_at integer the latest
---@field is_from_dotnet boolean?

---@param stores tributary.cli.Stores
---@param store tributary.Store
---@return tributary.cli.Summary[] in the order of their keys
function survey.streams(stores, store)
  local summaries, by_key = {}, {}
  for entry in stores:entries(store) do
    local stream = entry.key.stream
    local key = tostring(stream)
    local summary = by_key[key]
    if not summary then
      summary = {
        stream = stream,
        key = key,
        snapshots = 0,
        version = 0,
        data_size_bytes = 0,
        modified_at = 0,
      }
      summaries[#summaries + 1], by_key[key] = summary, summary
    end
    summary.snapshots = summary.snapshots + 1
    summary.version = math.max(summary.version, entry.key.version)
    summary.data_size_bytes = summary.data_size_bytes + (entry.data_size_bytes or 0)
    summary.modified_at = math.max(summary.modified_at, entry.modified_at or os.time())
    summary.is_from_dotnet = summary.is_from_dotnet or entry.data_content_type == "System.Text.Json"
  end
  table.sort(summaries, function(a, b)
    return a.key < b.key
  end)
  return summaries
end

---The snapshots of one stream, lowest first.
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param stream tributary.StreamKey
---@return tributary.Entry[]
function survey.snapshots(stores, store, stream)
  local entries = {}
  for entry in stores:entries(store, stream) do
    entries[#entries + 1] = entry
  end
  table.sort(entries, function(a, b)
    return a.key.version < b.key.version
  end)
  return entries
end

return survey
