-- Reads what `export` wrote.
local core = require("tributary.core")
local new_envelope = require("tributary.store.envelope")
local Target = require("tributary.cli.target")
local terminal = require("tributary.cli.terminal")

local CHUNK_BYTES, LONGEST_LINE = 64 * 1024, 4 * 1024 * 1024

---As `file:lines()`, which would read a line of any length. One that is too long is given as false.
---@param file file*
---@return fun(): string|false|nil
local function lines_of(file)
  local chunk, from = "", 1 ---@type string?, integer
  return function()
    local pieces, size = {}, 0
    while chunk do
      local ending = chunk:find("\n", from, true)
      local piece = chunk:sub(from, ending)
      size = size + #piece
      pieces[#pieces + 1] = size <= LONGEST_LINE and piece or nil
      if ending then
        from = ending + 1
        break
      end
      chunk, from = terminal.must(file:read(CHUNK_BYTES)), 1
    end
    if size > 0 then
      return size <= LONGEST_LINE and table.concat(pieces)
    end
  end
end

---@param fields any
---@return tributary.Envelope? envelope, string? message
local function envelope_of(fields)
  if
    type(fields) ~= "table"
    or type(fields.key) ~= "string"
    or type(fields.data) ~= "string"
    or type(fields.data_content_type or "") ~= "string"
    or type(fields.data_size_bytes or 0) ~= "number"
  then
    return nil, "it is no snapshot, which has a key and data"
  end
  local key, message = core.parse_snapshot_key(fields.key)
  local data = core.from_base64(fields.data)
  if not key or not data then
    return nil, message or "its data is not base64"
  end
  local envelope, problem = new_envelope({
    data = data,
    data_content_type = fields.data_content_type or nil,
    data_size_bytes = fields.data_size_bytes or nil,
  })
  if envelope then
    envelope.key = key
  end
  return envelope, problem
end

---@param file file*
---@param stores tributary.cli.Stores
---@return fun(): tributary.Envelope?
local function envelopes_of(file, stores)
  local next_line, number, uncounted, is_closed = lines_of(file), 0, 0, false
  local function report(problem)
    stores:report(("line %d: %s"):format(number, problem))
  end
  return function()
    for line in next_line do
      number = number + 1
      if number == 1 and line and (line:find("^\255\254") or line:find("^\254\255")) then
        error("the file is UTF-16, as PowerShell's > makes it: save it as UTF-8", 0)
      elseif not line or line:find("%S") then
        local fields, problem = nil, "it is longer than 4 MiB" ---@type any, string?
        if line then
          fields, problem = core.json.decode(line)
        end
        is_closed = type(fields) == "table" and type(fields.snapshots) == "number"
        if is_closed and fields.snapshots ~= uncounted then
          report(("the export had %s, and %d lines are here"):format(fields.snapshots, uncounted))
        end
        uncounted = is_closed and 0 or uncounted + 1
        local envelope
        if not is_closed and not problem then
          envelope, problem = envelope_of(fields)
        end
        if envelope then
          return envelope
        elseif problem then
          report(problem)
        end
      end
    end
    if not is_closed then
      is_closed = true
      report("the file ends here, without the line that closes an export: it was cut short")
    end
  end
end

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local file = arguments.file == "-" and io.stdin or terminal.must(io.open(arguments.file, "rb"))
  local target = Target.new(stores, stores:open(arguments.store, {}), arguments.overwrite)
  return target:fill("import", function()
    stores:side_by_side(envelopes_of(file, stores), function(envelope)
      target:take(envelope)
    end)
  end)
end
