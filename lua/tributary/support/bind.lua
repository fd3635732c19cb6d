-- For a callback that can outlive its caller. nginx gives an aborted request's stack to the next
-- request, and does not close the upvalues on it: a closure made in a function that had yet to return
-- would then read and write a stranger's locals. This one returns at once.
local tables = require("tributary.support.tables")

---@param fn function one that is defined at a module's top level
---@param ... any its arguments
---@return fun(): ...
return function(fn, ...)
  local arguments = tables.pack(...)
  return function()
    return fn(tables.spread(arguments))
  end
end
