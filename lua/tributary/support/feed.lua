-- A feed that its caller reads a page at a time: of a container, a store or a type.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")

---@class tributary.Pageful
---@field rows table[]
---@field caught_up boolean all that was written before this `page()` has been given
---@field waits_for string? what must happen before another read can help
---@field accept fun() moves the feed on. Until then the same rows would be read again

---@class tributary.FeedPages
---@field read fun(call: tributary.Call, is_first: boolean): tributary.Pageful?, tributary.Failure? `is_first` in this `page()`
---@field continuation fun(): string after what has been accepted

---@class tributary.Feed
---@field _call tributary.Call
---@field _mutex tributary.Mutex it notices a reader that nginx has killed
---@field _pages tributary.FeedPages?
---@field _failure tributary.Failure? why it could not start
local Feed = { __name = "tributary.feed" }
Feed.__index = Feed

local OPTIONS = { from = "any", continuation = "string", page_size = "positive" }

local LAST_TIME = 253402300799 -- the end of the year 9999
local SECONDS_BETWEEN_TRIES = 0.1

---@param from any
local function check_from(from)
  local is_time = type(from) == "number" and from >= 0 and from <= LAST_TIME
  if from ~= nil and from ~= "now" and from ~= "beginning" and not is_time then
    check.misuse('from must be "now", "beginning" or a Unix time in seconds')
  end
end

---A start that failed is not tried again: a later "now" would leave a gap that nobody knew of.
---@param call tributary.Call
---@param mutex tributary.Mutex
---@param pages tributary.FeedPages?
---@param failure tributary.Failure? in their place
---@return tributary.Feed
local function new(call, mutex, pages, failure)
  return setmetatable({ _call = call, _mutex = mutex, _pages = pages, _failure = failure }, Feed)
end

---Reads past empty pages. The feed keeps how far it got, also if it then fails.
---@param pages tributary.FeedPages
---@param call tributary.Call
---@return tributary.Pageful? page, tributary.Failure? failure
local function next_page(pages, call)
  local page, failure = pages.read(call, true)
  while page and not (page.rows[1] or page.caught_up) do
    page.accept()
    if call:is_over() then
      return nil, call:ending("while it read past changes that are not this feed's")
    elseif not page.waits_for then
      call:give_way()
    elseif call:find_driver() and call:remaining() > 2 * SECONDS_BETWEEN_TRIES then
      call:sleep(SECONDS_BETWEEN_TRIES)
    else
      return nil, call:ending("while it waited for " .. page.waits_for)
    end
    page, failure = pages.read(call, false)
  end
  return page, failure
end

---The next changes. An empty list means that all that was written before this call has been given. After a
---failure it can be called again, and nothing is lost.
---@return table[]? rows
---@return string continuation or the failure's message
---@return tributary.Failure? failure
function Feed:page()
  local pages = self._pages
  if not pages then
    return failures.pass(self._failure)
  elseif self._mutex:held_on("page") then
    failures.raise("invalid_operation", "another task is reading this feed")
  end
  local call = self._call:with({}):renew()
  local page, failure = self._mutex:run("page", call, function()
    return next_page(pages, call)
  end)
  if not page then
    return failures.pass(failure)
  end
  page.accept() -- only now, so that a reader who was killed has taken no rows
  return page.rows, pages.continuation()
end

return { OPTIONS = OPTIONS, check_from = check_from, new = new }
