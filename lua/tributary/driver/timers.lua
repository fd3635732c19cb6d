-- A binary heap of waits, the one that is due first on top.

local floor = math.floor

---@class tributary.Timers
---@field [integer] tributary.Wait
local Timers = {}
Timers.__index = Timers

---@return tributary.Timers
function Timers.new()
  return setmetatable({}, Timers)
end

---Moves `wait` up or down from `slot`, to where it belongs.
---@private
---@param wait tributary.Wait
---@param slot integer
function Timers:settle(wait, slot)
  local due = wait.due
  while slot > 1 do
    local above = self[floor(slot / 2)]
    if above.due <= due then
      break
    end
    self[slot], above.slot, slot = above, slot, above.slot
  end
  while true do
    local below, other = self[slot * 2], self[slot * 2 + 1]
    if below and other and other.due < below.due then
      below = other
    end
    if not below or below.due >= due then
      break
    end
    self[slot], below.slot, slot = below, slot, below.slot
  end
  self[slot], wait.slot = wait, slot
end

---@param wait tributary.Wait
function Timers:add(wait)
  self:settle(wait, #self + 1)
end

---@param wait tributary.Wait
function Timers:remove(wait)
  local last = self[#self]
  self[#self] = nil
  if last ~= wait then
    self:settle(last, wait.slot)
  end
  wait.slot = nil
end

return Timers
