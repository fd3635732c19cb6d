-- Something to wait for, on any driver.

---One suspension of a caller, as its driver made it.
---@class tributary.Waiter
---@field wake fun(self: tributary.Waiter)
---@field is_gone? fun(self: tributary.Waiter): boolean on a driver whose callers can be killed

---@class tributary.Event
---@field is_set boolean
---@field on_abandoned function? for an event with one waiter: called soon after that is killed
---@field [integer] tributary.Waiter
local Event = {}
Event.__index = Event

---@return tributary.Event
function Event.new()
  return setmetatable({ is_set = false }, Event)
end

---Makes those who wait look again, in the order that they came.
function Event:pulse()
  for position = 1, #self do
    self[position]:wake()
  end
end

function Event:set()
  self.is_set = true
  self:pulse()
end

---@param waiter tributary.Waiter
function Event:add(waiter)
  self[#self + 1] = waiter
end

---@param waiter tributary.Waiter
function Event:remove(waiter)
  for position, other in ipairs(self) do
    if other == waiter then
      table.remove(self, position)
      return
    end
  end
end

---For an event with one waiter: whether that was killed while it waited.
---@return boolean
function Event:is_abandoned()
  local waiter = self[1]
  return waiter ~= nil and waiter.is_gone ~= nil and waiter:is_gone()
end

return Event
