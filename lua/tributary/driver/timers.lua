-- A binary heap of what waits for a time, the one that is due first on top.

local floor = math.floor

---@class tributary.Timed
---@field due number
---@field slot integer? its place, while it is in the heap

---A job that a driver runs in the background when it is due.
---@class tributary.Timer: tributary.Timed
---@field run function it raises nothing
---@field is_urgent boolean? on a loop, it does not wait behind other background jobs

---@class tributary.Timers
---@field [integer] tributary.Timed
local Timers = {}
Timers.__index = Timers

---@return tributary.Timers
function Timers.new()
  return setmetatable({}, Timers)
end

---Moves `wait` up or down from `slot`, to where it belongs.
---@private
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

---Adds it, moves it, or without a time takes it out.
---@param wait tributary.Timed
---@param due number?
function Timers:set(wait, due)
  if due then
    wait.due = due
    self:settle(wait, wait.slot or #self + 1)
  elseif wait.slot then
    self:remove(wait)
  end
end

return Timers
