-- A map that forgets its older entries as others are set, so that its memory stays flat.
local core = require("tributary.core")

---@class tributary.Recent
---@field private seconds number
---@field private keys number
---@field private newer table
---@field private older table
---@field private since number when `newer` was empty
---@field private count integer in `newer`
local Recent = {}
Recent.__index = Recent

---@param keeps { seconds: number }|{ keys: integer } an entry lasts at least so long, or until so many others are set
---@return tributary.Recent
function Recent.new(keeps)
  return setmetatable({
    seconds = keeps.seconds or math.huge,
    keys = keeps.keys or math.huge,
    newer = {},
    older = {},
    since = core.now(),
    count = 0,
  }, Recent)
end

---@param key any
---@return any
function Recent:get(key)
  return self.newer[key] or self.older[key]
end

---@param key any
---@param value any
function Recent:set(key, value)
  if self.count >= self.keys or core.now() - self.since >= self.seconds then
    self.newer, self.older, self.since, self.count = {}, self.newer, core.now(), 0
  end
  self.count = self.count + (self.newer[key] == nil and 1 or 0)
  self.newer[key], self.older[key] = value, nil
end

return Recent
