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

---A misspelt type must not pass for one in which nothing matches.
---@param stores tributary.cli.Stores
---@param store tributary.Store
---@param filter tributary.StreamFilter
local function require_type(stores, store, filter)
  local options = tables.merge(stores:options(), { page_size = 1, on_corrupt = function() end })
  if not must(store:keys(filter, options):page())[1] then
    error(
      ("not_found: no stream has the storage name '%s', the brook '%s' and the reducers hash '%s'"):format(
        filter.snapshot_storage_name,
        filter.brook_name,
        filter.reducers_hash
      ),
      0
    )
  end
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
    local count = must(store:count(filter, query, stores:options()))
    if count == 0 then
      require_type(stores, store, filter)
    end
    return terminal.say(("%d"):format(count))
  end
  query.order_by, query.descending, query.limit =
    arguments.order_by, arguments.descending, arguments.limit
  local rows, has_found = {}, false
  for row in store:find(filter, query, stores:options()):each() do
    terminal.stop_if_interrupted()
    has_found = true
    if arguments.json then
      terminal.say(must(encode(row)))
    else
      rows[#rows + 1] = row
    end
  end
  if not has_found then
    require_type(stores, store, filter)
  end
  if rows[1] then
    show_table(rows)
  elseif not arguments.json then
    terminal.note(
      "Nothing matches. States that were saved before an index was added need a reindex."
    )
  end
end
