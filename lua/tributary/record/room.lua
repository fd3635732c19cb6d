-- How much a frame can hold. Every write leaves room for the fields that a lease and later writes
-- add to its header, so that a full record can still be acquired, saved and released.
local core = require("tributary.core")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")

local room = {}

local LIMITED_FORMATS = { ["cosmos-db"] = true, sqlite = true }
-- A document has its key twice, a few small fields, and the frame in base64.
local DOCUMENT_BYTES, SMALL_FIELDS_BYTES = 2 * 1024 * 1024, 320
local SURELY_FITS_BYTES = 1500 * 1024
local RESERVED = {
  life = false,
  writes = false,
  write_ids = false,
  lease = false,
  epoch = false,
  indexed = false,
  indexed_in = false,
}
local RESERVED_BYTES, INDEXED_NAMES_BYTES = 640, 64

---@param store tributary.Store
---@return boolean
function room.is_limited(store)
  return LIMITED_FORMATS[store.format] == true
end

---Its index values count twice: in the header, and in the document.
---@param stored tributary.Stored?
---@return integer
local function size_of(stored)
  local indexed = stored and stored.indexed
  return (stored and #(stored.bytes or "") or 0)
    + (indexed and INDEXED_NAMES_BYTES + 2 * #assert(core.json.encode(indexed)) or 0)
end

---@param entity tributary.Entity
---@param view tributary.View
---@return number bytes that it can still grow by; less than 0 if it is too large
function room.spare(entity, view)
  if not room.is_limited(entity.store) then
    return math.huge
  end
  local key_bytes = #assert(core.json.encode(entity:name()))
  local header_bytes = #assert(core.json.encode(headers.with(view.header, RESERVED)))
  return math.floor((DOCUMENT_BYTES - SMALL_FIELDS_BYTES - 2 * key_bytes) * 3 / 4)
    - RESERVED_BYTES
    - header_bytes
    - size_of(view.state)
    - size_of(view.pending)
end

---A record that is already too full may be written, as long as it does not grow.
---@param entity tributary.Entity
---@param old tributary.View
---@param new tributary.View
---@param frame_bytes? integer of `new`, if they are known
---@return tributary.Failure?
function room.check(entity, old, new, frame_bytes)
  local spare = (frame_bytes or math.huge) > SURELY_FITS_BYTES and room.spare(entity, new) or 0
  if spare < 0 and spare < room.spare(entity, old) then
    local text = "%s would be %d bytes too large: its state, messages and header share 1.5 MB"
    return failures.new("too_large", text:format(entity:name(), -spare))
  end
end

return room
