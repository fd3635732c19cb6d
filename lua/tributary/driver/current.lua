-- What is running now.

---@class tributary.Current
---@field fiber tributary.Fiber? nil outside a loop's tasks and the coroutines of an attached scheduler
---@field transacting thread|true|nil where the function of a `transact` is running
---@field depth integer how many fibers are inside one another on the C stack
local current = { depth = 0 }

---A loop sets `fiber` around each resume. Another scheduler does not, so its fibers are looked up.
---@param find fun(): tributary.Fiber?
function current.look_up_fibers_with(find)
  setmetatable(current, {
    __index = function(_, name)
      return name == "fiber" and find() or nil
    end,
  })
end

return current
