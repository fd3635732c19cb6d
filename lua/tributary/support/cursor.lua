-- Values that arrive in pages.
local failures = require("tributary.support.failure")

---@alias tributary.Pager fun(): any[]?, string?, tributary.Failure? gives nil alone after the last page

---@class tributary.Cursor
---@field _fetch tributary.Pager?
---@field _page any[]
---@field _position integer
---@field _fetching boolean
---@field _failure tributary.Failure?
local Cursor = { __name = "tributary.cursor" }
Cursor.__index = Cursor

---@param fetch tributary.Pager
---@return tributary.Cursor
local function new(fetch)
  return setmetatable({ _fetch = fetch, _page = {}, _position = 0, _fetching = false }, Cursor)
end

function Cursor:_turn_page()
  if self._fetching then
    failures.raise("invalid_operation", "another task is reading this cursor")
  end
  self._fetching = true
  local returned, page, _, failure = pcall(self._fetch)
  self._fetching = false
  if not returned then
    error(page, 0)
  end
  self._page, self._position, self._failure = page or {}, 0, failure
  self._fetch = page and self._fetch
end

---The next value, or nil at the end. A failure is returned again by every later call.
---@return any value, string? message, tributary.Failure? failure
function Cursor:next()
  while self._position == #self._page do
    if self._failure then
      return nil, self._failure.message, self._failure
    elseif not self._fetch then
      return nil
    end
    self:_turn_page()
  end
  self._position = self._position + 1
  return self._page[self._position]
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

return { new = new }
