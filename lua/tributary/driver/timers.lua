-- A binary heap of waits, the one that is due first on top.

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
  while true do
    local other = math.floor(slot / 2)
    if slot == 1 or self[other].due <= wait.due then
      other = slot * 2
      if self[other + 1] and self[other + 1].due < self[other].due then
        other = other + 1
      end
      if not self[other] or self[other].due >= wait.due then
        break
      end
    end
    self[slot], self[other].slot = self[other], slot
    slot = other
  end
  self[slot], wait.slot = wait, slot
end

---@param wait tributary.Wait
function Timers:add(wait)
  self:settle(wait, #self + 1)
end

---@param wait tributary.Wait
function Timers:remove(wait)
  local last = table.remove(self)
  if last ~= wait then
    self:settle(last, wait.slot)
  end
  wait.slot = nil
end

return Timers
