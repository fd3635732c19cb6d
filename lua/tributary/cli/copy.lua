local read_all = require("tributary.cli.source")
local Target = require("tributary.cli.target")

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local from = stores:open(arguments.from)
  local to = stores:open(arguments.to, { connection_name = arguments.to_connection })
  local target = Target.new(stores, to, arguments.overwrite)
  return target:fill("copy", function()
    return read_all(stores, from, function(envelope)
      target:take(envelope)
    end)
  end)
end
