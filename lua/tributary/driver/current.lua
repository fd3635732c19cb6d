-- What is running now.

---@class tributary.Current
---@field fiber tributary.Fiber? nil outside a loop's tasks
---@field transacting thread|true|nil where the function of a `transact` is running
---@field depth integer how many fibers are inside one another on the C stack
local current = { depth = 0 }

return current
