-- First in, first out. With two arrays, a busy queue never grows or rehashes.

---@class tributary.Queue
---@field private arriving any[]
---@field private leaving any[] the next value last
local Queue = {}
Queue.__index = Queue

---@return tributary.Queue
function Queue.new()
  return setmetatable({ arriving = {}, leaving = {} }, Queue)
end

---@return boolean
function Queue:is_empty()
  return self.leaving[1] == nil and self.arriving[1] == nil
end

---@param value any
function Queue:push(value)
  self.arriving[#self.arriving + 1] = value
end

---@return any value nil when the queue is empty
function Queue:pop()
  local arriving, leaving = self.arriving, self.leaving
  if leaving[1] == nil then
    local count = #arriving
    if count <= 1 then
      local value = arriving[1]
      arriving[1] = nil
      return value
    end
    for position = count, 1, -1 do
      leaving[count - position + 1], arriving[position] = arriving[position], nil
    end
  end
  local value = leaving[#leaving]
  leaving[#leaving] = nil
  return value
end

return Queue
