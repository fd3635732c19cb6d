-- A map that keeps only the keys which were set lately, so that a feed's memory stays flat.

---@class tributary.FeedMemory
---@field private newer table<string, any>
---@field private older table<string, any>
---@field private count integer in `newer`
local Memory = {}
Memory.__index = Memory

local KEYS_IN_A_GENERATION = 10000

---@return tributary.FeedMemory
function Memory.new()
  return setmetatable({ newer = {}, older = {}, count = 0 }, Memory)
end

---@param key string
---@return any
function Memory:get(key)
  return self.newer[key] or self.older[key]
end

---@param key string
---@param value any
function Memory:set(key, value)
  if not self.newer[key] then
    if self.count == KEYS_IN_A_GENERATION then
      self.newer, self.older, self.count = {}, self.newer, 0
    end
    self.count = self.count + 1
  end
  self.newer[key] = value
end

return Memory
