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
  local due = wait.due
  while slot > 1 do
    local above = floor(slot / 2)
    local parent = self[above]
    if parent.due <= due then
      break
    end
    self[slot], parent.slot, slot = parent, slot, above
  end
  while true do
    local below = slot * 2
    local child, sibling = self[below], self[below + 1]
    if sibling and sibling.due < child.due then
      below, child = below + 1, sibling
    end
    if not child or child.due >= due then
      break
    end
    self[slot], child.slot, slot = child, slot, below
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
