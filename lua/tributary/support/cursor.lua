-- Values that arrive in pages.
local failures = require("tributary.support.failure")

---@alias tributary.Pager fun(): any[]?, string?, tributary.Failure? gives nil alone after the last page

---Gives the text that resumes after the last page fetched, with no I/O. It gives nil alone if no page
---follows or none has been fetched, and a failure if the source cannot resume.
---@alias tributary.Bookmark fun(): string?, tributary.Failure?

---@class tributary.Cursor
---@field _fetch tributary.Pager?
---@field _bookmark tributary.Bookmark
---@field _page any[]
---@field _position integer
---@field _fetching boolean
---@field _has_begun boolean?
---@field _failure tributary.Failure?
local Cursor = { __name = "tributary.cursor" }
Cursor.__index = Cursor

---@type tributary.Bookmark
local function no_bookmark()
  return nil,
    failures.new(
      "invalid_operation",
      "this cursor has no continuations: read it with next, each or all",
      { reason = "not_resumable" }
    )
end

---@param fetch tributary.Pager
---@param bookmark? tributary.Bookmark without it, `page` fails
---@return tributary.Cursor
local function new(fetch, bookmark)
  return setmetatable({
    _fetch = fetch,
    _bookmark = bookmark or no_bookmark,
    _page = {},
    _position = 0,
    _fetching = false,
  }, Cursor)
end

---@param failure tributary.Failure?
---@return tributary.Pager, tributary.Bookmark both give only that failure
local function failing_pages(failure)
  return function()
    return failures.pass(failure)
  end, function()
    return nil, failure
  end
end

---@param failure tributary.Failure?
---@return tributary.Cursor
local function failed(failure)
  return new(failing_pages(failure))
end

function Cursor:_turn_page()
  if self._fetching then
    failures.raise("invalid_operation", "another task is reading this cursor, or was killed in it")
  end
  self._fetching, self._has_begun = true, true
  local returned, page, _, failure = pcall(self._fetch)
  self._fetching = false
  if not returned then
    error(page, 0)
  end
  self._page, self._position, self._failure = page or {}, 0, failure
  self._fetch = page and self._fetch
end

---Fetches until a value is waiting. False at the end, and after a failure.
---@return boolean
function Cursor:_fill()
  while self._position == #self._page do
    if not self._fetch then
      return false
    end
    self:_turn_page()
  end
  return true
end

---The next value, or nil at the end. A failure is returned again by every later call.
---@return any value, string? message, tributary.Failure? failure
function Cursor:next()
  if not self:_fill() then
    return failures.result(nil, self._failure)
  end
  self._position = self._position + 1
  return self._page[self._position]
end

---The next page, or what `next` has left of this one. Only the last page can be empty.
---@return any[]? values
---@return string? continuation nil at the end; or the failure's message
---@return tributary.Failure? failure
function Cursor:page()
  if self._fetch and not self._has_begun then -- a first page can cost a whole GROUP BY
    local _, refusal = self._bookmark()
    if refusal then
      return failures.pass(refusal)
    end
  end
  if not self:_fill() then
    return failures.result({}, self._failure)
  end
  local continuation, failure = self._bookmark()
  if failure then
    return failures.pass(failure)
  end
  local values = {}
  for position = self._position + 1, #self._page do
    values[#values + 1] = self._page[position]
  end
  self._position = #self._page
  return values, continuation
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

return { new = new, failed = failed, failing_pages = failing_pages, DEFAULT_PAGE_SIZE = 100 }
