-- `find`: the entities of a type, by their index values. It reads no payload.
local conditions = require("tributary.cli.conditions")
local tables = require("tributary.support.tables")
local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local encode, must = tributary.json.encode, terminal.must

---@param rows tributary.IndexRow[]
local function show_table(rows)
  local present = {}
  for _, row in ipairs(rows) do
    present = tables.merge(present, row.values)
  end
  local names = tables.sorted_keys(present)
  local lines = { { "ENTITY", tables.unpack(names) } }
  for _, row in ipairs(rows) do
    local line = { row.entity_id }
    for position, name in ipairs(names) do
      line[position + 1] = row.values[name] ~= nil and must(encode(row.values[name])) or "-"
    end
    lines[#lines + 1] = line
  end
  terminal.table(lines)
end

---@param arguments table
---@param stores tributary.cli.Stores
return function(arguments, stores)
  local store, name = stores:open(arguments.store), arguments.filter.snapshot_storage_name
  -- These are a type's own defaults.
  local filter =
    tables.merge({ brook_name = (name:gsub("%.V%d+$", "")), reducers_hash = "" }, arguments.filter)
  local query = { where = conditions.combine(arguments.where) }
  if arguments.count then
    return terminal.say(("%d"):format(must(store:count(filter, query, stores:options()))))
  end
  query.order_by, query.descending, query.limit =
    arguments.order_by, arguments.descending, arguments.limit
  local rows = {}
  for row in store:find(filter, query, stores:options()):each() do
    terminal.stop_if_interrupted()
    if arguments.json then
      terminal.say(must(encode(row)))
    else
      rows[#rows + 1] = row
    end
  end
  if rows[1] then
    show_table(rows)
  elseif not arguments.json then
    terminal.note(
      "Nothing matches. States that were saved before an index was added need a reindex."
    )
  end
end
