-- Keeps `data_size_bytes` true when an envelope's `data` is replaced. A declared size need not be
-- the length of the data, so only what the envelope first held can show that a size is left over.
local sizes = {}

---@type table<table|userdata, { size: integer, data: string? }>
local first_held = setmetatable({}, { __mode = "k" })

---Notes what an envelope holds as it is handed out, and passes its arguments on.
---@param envelope tributary.Envelope|false|nil
---@param ... any
---@return any envelope, any ...
function sizes.note(envelope, ...)
  if envelope then
    local size, data = envelope.data_size_bytes, envelope.data
    -- Where the size is the length, the data need not be kept alive to tell.
    local held = { size = size, data = size ~= #data and data or nil }
    -- A copy of the table still has the same key.
    first_held[envelope], first_held[envelope.key or envelope] = held, held
  end
  return envelope, ...
end

---@param envelope tributary.Envelope
---@return integer size the one that it declares, unless that was declared for other data
function sizes.of(envelope)
  local size, held = envelope.data_size_bytes, first_held[envelope] or first_held[envelope.key]
  local is_left_over = held and held.size == size and held.data ~= envelope.data
  return not is_left_over and size or #envelope.data
end

return sizes
