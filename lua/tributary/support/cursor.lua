-- Values that arrive in pages.
local failures = require("tributary.support.failure")

---@alias tributary.Pager fun(): any[]?, string?, tributary.Failure? gives nil alone after the last page

---@class tributary.Cursor
---@field private fetch tributary.Pager?
---@field private page any[]
---@field private position integer
---@field private fetching boolean
---@field private failure tributary.Failure?
local Cursor = { __name = "tributary.cursor" }
Cursor.__index = Cursor

---@param fetch tributary.Pager
---@return tributary.Cursor
function Cursor.new(fetch)
  return setmetatable({ fetch = fetch, page = {}, position = 0, fetching = false }, Cursor)
end

---@private
function Cursor:turn_page()
  if self.fetching then
    failures.raise("invalid_operation", "another task is reading this cursor")
  end
  self.fetching = true
  local returned, page, _, failure = pcall(self.fetch)
  self.fetching = false
  if not returned then
    error(page, 0)
  end
  self.page, self.position, self.failure = page or {}, 0, failure
  self.fetch = page and self.fetch
end

---The next value, or nil at the end. A failure is returned again by every later call.
---@return any value, string? message, tributary.Failure? failure
function Cursor:next()
  while self.position == #self.page do
    if self.failure then
      return nil, self.failure.message, self.failure
    elseif not self.fetch then
      return nil
    end
    self:turn_page()
  end
  self.position = self.position + 1
  return self.page[self.position]
end

---@return any[]? values, string? message, tributary.Failure? failure
function Cursor:all()
  local values = {}
  while true do
    local value, message, failure = self:next()
    if failure then
      return nil, message, failure
    elseif value == nil then
      return values
    end
    values[#values + 1] = value
  end
end

---An iterator for a `for` loop, which raises a failure.
---@return fun(): any
function Cursor:each()
  return function()
    local value, _, failure = self:next()
    if failure then
      failures.throw(failure)
    end
    return value
  end
end

return Cursor
