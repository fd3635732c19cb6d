local key_parts = require("tributary.support.key_parts")
local read_export = require("tributary.cli.export_file")
local Target = require("tributary.cli.target")
local terminal = require("tributary.cli.terminal")

---@param line tributary.cli.Line
---@return string
local function key_of(line)
  return tostring(line.envelope.key)
end

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local file = arguments.file == "-" and io.stdin or terminal.must(io.open(arguments.file, "rb"))
  local next_line = read_export(file, stores)
  local function next_match()
    for line in next_line do
      if key_parts.match(line.envelope.key.stream, arguments.filter or {}) then
        return line
      end
    end
  end

  -- The target is created only once the file has shown that it is the right one.
  local first = next_match() ---@type tributary.cli.Line?
  if not first and arguments.filter then
    error(stores.NO_MATCH, 0)
  elseif not first and stores.faults > 0 then
    return false
  end
  local target = Target.open(arguments, stores, arguments.store)
  return target:fill(function()
    stores:side_by_side(function()
      local line = first or next_match()
      first = nil
      return line
    end, function(line)
      target:take(line.envelope, line.is_incremental)
    end, key_of)
  end)
end
