local terminal = require("tributary.cli.terminal")
local tributary = require("tributary")

local PARTS = { "brook_name", "snapshot_storage_name", "entity_id", "reducers_hash" }

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local store, values, rows = stores:open(arguments.store), tributary.json.array(), {}
  if arguments.stream and arguments.filter then
    error("give a stream key or filters, not both", 0)
  elseif arguments.stream then
    rows[1] = { "VERSION", "KEY" }
    for position, version in
      ipairs(terminal.must(store:versions(arguments.stream, stores:options())))
    do
      values[position], rows[position + 1] =
        version, { ("%d"):format(version), tostring(arguments.stream:at(version)) }
    end
  else
    rows[1] = { "BROOK", "STORAGE NAME", "ENTITY", "REDUCERS HASH" }
    for position, stream in ipairs(stores:streams(store)) do
      values[position], rows[position + 1] = { key = tostring(stream) }, {}
      for column, part in ipairs(PARTS) do
        values[position][part], rows[position + 1][column] = stream[part], stream[part]
      end
    end
  end
  if arguments.json then
    terminal.say(terminal.must(tributary.json.encode(values)))
  else
    terminal.table(rows)
  end
  return true
end
