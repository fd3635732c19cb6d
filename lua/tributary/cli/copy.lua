local read_all = require("tributary.cli.source")
local Target = require("tributary.cli.target")

---@param arguments table
---@param stores tributary.cli.Stores
---@return boolean
return function(arguments, stores)
  local from = stores:open(arguments.from)
  stores:require_match(from)
  local target = Target.open(arguments, stores, arguments.to)
  return target:fill(function()
    return read_all(stores, from, function(envelope)
      target:take(envelope)
      target:report_spared() -- each key comes once, so there is nothing to wait for
    end)
  end)
end
