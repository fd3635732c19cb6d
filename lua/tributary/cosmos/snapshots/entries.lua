-- Turns the rows of a listing into entries.
local core = require("tributary.core")
local failures = require("tributary.support.failure")

---@param value any
---@return string?
local function text(value)
  return type(value) == "string" and value or nil
end

---@param value any
---@return integer?
local function whole(value)
  return core.is_whole(value) and math.floor(value) or nil
end

---@param row any
---@param stream tributary.StreamKey? if the row need not name it
---@return tributary.Entry? entry, string? message, tributary.Failure? failure
local function entry_of(row, stream)
  row = type(row) == "table" and row or {}
  local owner = tostring(stream or row.snapshotPartitionKey):sub(1, 160)
  local version, _, failure = core.parse_version(text(row.id) or "")
  stream = stream or core.parse_stream_key(text(row.snapshotPartitionKey) or "")
  if not version then
    ---@cast failure -nil
    return failures.fail(failure.code, ("in '%s', %s"):format(owner, failures.text(failure)))
  elseif not stream then
    return failures.fail(
      "corrupt",
      ("a stored snapshot has the partition key '%s', which is not a stream key"):format(owner)
    )
  end
  return {
    key = stream:at(version),
    etag = text(row._etag),
    modified_at = whole(row._ts),
    data_size_bytes = whole(row.dataSizeBytes),
    data_content_type = text(row.dataContentType) or "",
  }
end

---@param next_rows tributary.Pager
---@param terms tributary.Terms
---@param stream tributary.StreamKey?
---@return tributary.Pager
return function(next_rows, terms, stream)
  return function()
    local rows, message, failure = next_rows()
    local entries = {}
    for _, row in ipairs(rows or {}) do
      local entry, _, damage = entry_of(row, stream)
      entries[#entries + 1] = entry
      if damage and not terms.on_corrupt then
        return failures.pass(damage)
      elseif damage then
        terms.on_corrupt(damage)
      end
    end
    return rows and entries, message, failure
  end
end
