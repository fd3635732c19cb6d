local key_parts = require("tributary.support.key_parts")
local survey = require("tributary.cli.survey")
local tables = require("tributary.support.tables")
local terminal = require("tributary.cli.terminal")
local times = require("tributary.cli.times")
local tributary = require("tributary")

local HEADINGS = {
  brook_name = "BROOK",
  snapshot_storage_name = "STORAGE NAME",
  entity_id = "ENTITY",
  reducers_hash = "REDUCERS HASH",
  key = "KEY",
  version = "VERSION",
  snapshots = "SNAPSHOTS",
  data_size_bytes = "BYTES",
  modified_at = "AGE",
  etag = "ETAG",
}
-- Each puts the highest, the largest or the oldest first.
local ORDERS =
  { version = { "version", -1 }, size = { "data_size_bytes", -1 }, age = { "modified_at", 1 } }

---@return table[] rows, string[] columns
local function streams(arguments, stores, store)
  local rows, columns = survey.streams(stores, store), tables.merge(key_parts.NAMES)
  for position, row in ipairs(rows) do
    rows[position] = tables.merge(row, key_parts.of(row.stream))
  end
  for _, column in
    ipairs(arguments.long and { "version", "snapshots", "data_size_bytes", "modified_at" } or {})
  do
    columns[#columns + 1] = column
  end
  columns[#columns + 1] = arguments.json and "key" or nil
  return rows, columns
end

---@return table[] rows, string[] columns
local function snapshots(arguments, stores, store)
  local rows = {}
  for position, entry in ipairs(survey.snapshots(stores, store, arguments.stream)) do
    rows[position] = tables.merge(entry, { version = entry.key.version, key = tostring(entry.key) })
  end
  return rows,
    arguments.long and { "version", "data_size_bytes", "modified_at", "etag", "key" } or {
      "version",
      "key",
    }
end

---@param rows table[]
---@param field string
---@param direction integer
local function sort(rows, field, direction)
  for position, row in ipairs(rows) do
    row.position, row.rank = position, (row[field] or 0) * direction
  end
  table.sort(rows, function(a, b)
    return a.rank < b.rank or (a.rank == b.rank and a.position < b.position)
  end)
end

---@param rows table[]
---@param columns string[]
local function show_table(rows, columns)
  local lines = { {} }
  for position, column in ipairs(columns) do
    lines[1][position] = HEADINGS[column]
    for number, row in ipairs(rows) do
      local value = row[column]
      lines[number + 1] = lines[number + 1] or {}
      lines[number + 1][position] = column == "modified_at" and times.age(value)
        or type(value) == "number" and ("%d"):format(value)
        or value
        or ""
    end
  end
  terminal.table(lines)
end

---@param rows table[]
---@param columns string[]
---@param only string? the one column that stands for a row
local function show_json(rows, columns, only)
  local values = tributary.json.array()
  for position, row in ipairs(rows) do
    local fields = {}
    for _, column in ipairs(columns) do
      fields[column] = row[column]
    end
    values[position] = only and row[only] or fields
  end
  terminal.say(terminal.must(tributary.json.encode(values)))
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local rows, columns = (arguments.stream and snapshots or streams)(
    arguments,
    stores,
    stores:open(arguments.store)
  )
  local order = ORDERS[arguments.sort]
  if order then
    sort(rows, order[1], order[2])
  end
  if arguments.json then
    show_json(rows, columns, arguments.stream and not arguments.long and "version" or nil)
  else
    show_table(rows, columns)
  end
end
