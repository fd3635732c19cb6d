-- What a snapshot holds, apart from its key.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local sizes = require("tributary.store.sizes")

---@class tributary.Envelope
---@field data string
---@field data_content_type? string the default is ""
---@field reducer_hash? string never stored: a read envelope has the key's
---@field data_size_bytes? integer the default is #data, also once `data` has been replaced
---@field key? tributary.SnapshotKey these three are set on an envelope that was read
---@field etag? string
---@field modified_at? integer in Unix seconds
---@field sequence? integer on a feed's row, and never stored

local FIELDS = {
  data = "string",
  data_content_type = "string",
  reducer_hash = "string",
  data_size_bytes = "number",
  key = "tributary.snapshot_key",
  etag = "string",
  modified_at = "number",
  sequence = "number",
}

---A checked copy of `fields`, with the defaults filled in.
---@param fields tributary.Envelope
---@return tributary.Envelope? envelope, string? message, tributary.Failure? failure
return function(fields)
  check.argument(fields, "table", "envelope")
  check.options(fields, FIELDS)
  check.argument(fields.data, "string", "data")
  local size = sizes.of(fields)
  if size < 0 or not core.is_whole(size) then
    return failures.fail("argument", "data_size_bytes is a whole number, 0 or more")
  end
  return sizes.note({
    data = fields.data,
    data_content_type = fields.data_content_type or "",
    reducer_hash = fields.reducer_hash or "",
    data_size_bytes = size,
  })
end
