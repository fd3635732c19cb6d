-- A map that forgets: an entry lasts at least its `seconds`, and goes some time after, as others are set.
local core = require("tributary.core")

---@class tributary.Recent
---@field private seconds number
---@field private newer table
---@field private older table
---@field private since number when `newer` was empty
local Recent = {}
Recent.__index = Recent

---@param seconds number
---@return tributary.Recent
function Recent.new(seconds)
  return setmetatable({ seconds = seconds, newer = {}, older = {}, since = core.now() }, Recent)
end

---@param key any
---@return any
function Recent:get(key)
  return self.newer[key] or self.older[key]
end

---@param key any
---@param value any
function Recent:set(key, value)
  if core.now() - self.since >= self.seconds then
    self.newer, self.older, self.since = {}, self.newer, core.now()
  end
  self.newer[key], self.older[key] = value, nil
end

return Recent
