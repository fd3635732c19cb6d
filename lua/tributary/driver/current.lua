-- What is running now.

---@class tributary.Current
---@field fiber tributary.Fiber? nil outside a loop's tasks
---@field depth integer how many fibers are inside one another on the C stack
local current = { depth = 0 }

return current
