-- Reads what `export` wrote.
local core = require("tributary.core")
local new_envelope = require("tributary.store.envelope")
local terminal = require("tributary.cli.terminal")

local CHUNK_BYTES, LONGEST_LINE = 64 * 1024, 4 * 1024 * 1024
-- A file that starts with so many bad lines is not a damaged export, but something else.
local MOST_BAD_AT_START = 10
local LATEST_TIME = 253402300799 -- the end of the year 9999

local UTF_16 = "UTF-16, as PowerShell's > makes it: save it as UTF-8"
-- By their first bytes.
local OTHER_FORMATS = {
  ["\255\254"] = UTF_16,
  ["\254\255"] = UTF_16,
  ["\31\139"] = "compressed with gzip: use gunzip <FILE | tributary import STORE -",
  ["\40\181\47\253"] = "compressed with zstd: use unzstd <FILE | tributary import STORE -",
  ["SQLite format 3"] = "a SQLite store: use tributary copy sqlite:FILE STORE",
}

---@class tributary.cli.Line
---@field envelope tributary.Envelope
---@field data string its payload, by which a batch is measured
---@field is_incremental boolean its export was made with --since, or follows another in the file

---As `file:lines()`, which would read a line of any length. One that is too long is given as false.
---@param file file*
---@return fun(): string|false|nil
local function lines_of(file)
  local chunk, from = terminal.must(file:read(CHUNK_BYTES)), 1 ---@type string?, integer
  for start, format in pairs(OTHER_FORMATS) do
    if chunk and chunk:sub(1, #start) == start then
      error("the file is " .. format, 0)
    end
  end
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
    local time = fields.modified_at
    envelope.key = key
    envelope.modified_at = core.is_whole(time) and time >= 0 and time <= LATEST_TIME and time or nil
  end
  return envelope, problem
end

---@param closing table an export's last line
---@param count integer the lines before it
---@param report fun(problem: string)
local function check_closing(closing, count, report)
  if closing.snapshots ~= count then
    report(("the export had %s, and %d lines are here"):format(closing.snapshots, count))
  end
  if core.is_whole(closing.missing) and closing.missing > 0 then
    local missing = terminal.plural(closing.missing, "snapshot")
    report(("the export lacks %s that it could not read"):format(missing))
    for _, problem in ipairs(type(closing.problems) == "table" and closing.problems or {}) do
      terminal.complain("missing: " .. tostring(problem))
    end
  end
end

---Reports what is wrong with a line, and goes on. Raises if the file is no export at all.
---@param file file*
---@param stores tributary.cli.Stores
---@return fun(): tributary.cli.Line?
return function(file, stores)
  local next_text, number, uncounted, is_closed, follows = lines_of(file), 0, 0, false, false
  local withheld = {} ---@type string[]? problems, until a good line shows that this is an export

  local function refuse()
    error("the file is no export: " .. assert(withheld)[1], 0)
  end
  local function report(problem)
    local line = ("line %d: %s"):format(number, problem)
    if not withheld then
      return stores:fault(line)
    end
    withheld[#withheld + 1] = line
    if #withheld == MOST_BAD_AT_START then
      refuse()
    end
  end
  local function accept()
    for _, line in ipairs(withheld or {}) do
      stores:fault(line)
    end
    withheld = nil
  end

  ---@param text string|false
  ---@return tributary.cli.Line?
  local function parse(text)
    local fields, problem = nil, "it is longer than 4 MiB" ---@type any, string?
    if text then
      fields, problem = core.json.decode(text)
    end
    is_closed = type(fields) == "table" and type(fields.snapshots) == "number"
    if is_closed then
      accept()
      check_closing(fields, uncounted, report)
      uncounted, follows = 0, true
      return nil
    end
    uncounted = uncounted + 1
    local envelope
    if not problem then
      envelope, problem = envelope_of(fields)
    end
    if not envelope then
      return report(problem)
    end
    accept()
    local is_incremental = follows or fields.incremental == true
    return { envelope = envelope, data = envelope.data, is_incremental = is_incremental }
  end

  return function()
    for text in next_text do
      terminal.stop_if_interrupted()
      number = number + 1
      local line = (not text or text:find("%S")) and parse(text)
      if line then
        return line
      end
    end
    if withheld and withheld[1] then
      refuse()
    elseif not is_closed then
      is_closed, withheld = true, nil
      report("the file ends here, without the line that closes an export: it was cut short")
    end
  end
end
