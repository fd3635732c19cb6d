-- A request to stop, which any number of calls can share.

---@class tributary.Cancellation
---@field cancelled boolean
---@field _waiters table<tributary.Waiter, true> weak, so that a token keeps no dropped loop alive
local Cancellation = { __name = "tributary.cancellation" }
Cancellation.__index = Cancellation

local WEAK_KEYS = { __mode = "k" }

function Cancellation:cancel()
  self.cancelled = true
  for waiter in pairs(self._waiters) do
    waiter:wake()
  end
end

---@param waiter tributary.Waiter it is woken by a cancel
function Cancellation:_add(waiter)
  self._waiters[waiter] = true
end

---@param waiter tributary.Waiter
function Cancellation:_remove(waiter)
  self._waiters[waiter] = nil
end

---@return tributary.Cancellation
return function()
  return setmetatable({ cancelled = false, _waiters = setmetatable({}, WEAK_KEYS) }, Cancellation)
end
