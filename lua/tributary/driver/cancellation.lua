-- A request to stop, which any number of calls can share.

---@class tributary.Cancellation
---@field cancelled boolean
---@field waits table<tributary.Wait, true> those that are woken at once
local Cancellation = { __name = "tributary.cancellation" }
Cancellation.__index = Cancellation

local WEAK_KEYS = { __mode = "k" }

---@return tributary.Cancellation
function Cancellation.new()
  return setmetatable({ cancelled = false, waits = setmetatable({}, WEAK_KEYS) }, Cancellation)
end

function Cancellation:cancel()
  self.cancelled = true
  for wait in pairs(self.waits) do
    wait.scheduler:wake(wait)
  end
end

return Cancellation
