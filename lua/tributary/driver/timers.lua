-- A binary heap of waits, the one that is due first on top.

local floor = math.floor

---@class tributary.Timed
---@field due number
---@field slot integer? its place, while it is in the heap

---@class tributary.Timers
---@field [integer] tributary.Timed
local Timers = {}
Timers.__index = Timers

---@return tributary.Timers
function Timers.new()
  return setmetatable({}, Timers)
end

---Moves `wait` up or down from `slot`, to where it belongs.
---@param wait tributary.Timed
---@param slot integer
function Timers:settle(wait, slot)
  local parent = floor(slot / 2)
  while slot > 1 and self[parent].due > wait.due do
    self[slot], self[parent].slot = self[parent], slot
    slot, parent = parent, floor(parent / 2)
  end
  while self[slot * 2] do
    local child = slot * 2
    if self[child + 1] and self[child + 1].due < self[child].due then
      child = child + 1
    end
    if self[child].due >= wait.due then
      break
    end
    self[slot], self[child].slot = self[child], slot
    slot = child
  end
  self[slot], wait.slot = wait, slot
end

---@param wait tributary.Timed
function Timers:add(wait)
  self:settle(wait, #self + 1)
end

---@param wait tributary.Timed
function Timers:remove(wait)
  local last = self[#self]
  self[#self] = nil
  if last ~= wait then
    self:settle(last, wait.slot)
  end
  wait.slot = nil
end

return Timers
