-- First in, first out.

---@class tributary.Queue
---@field private first integer
---@field private last integer
---@field private [integer] any
local Queue = {}
Queue.__index = Queue

---@return tributary.Queue
function Queue.new()
  return setmetatable({ first = 1, last = 0 }, Queue)
end

---@return boolean
function Queue:is_empty()
  return self.first > self.last
end

---@param value any
function Queue:push(value)
  self.last = self.last + 1
  self[self.last] = value
end

---@return any value nil when the queue is empty
function Queue:pop()
  local value = self[self.first]
  self[self.first] = nil
  if self.first >= self.last then
    self.first, self.last = 1, 0
  else
    self.first = self.first + 1
  end
  return value
end

return Queue
