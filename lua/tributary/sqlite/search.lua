-- Searches of a SQLite file's indexes. They run on the caller's thread, so a long one goes in steps,
-- and gives way between them.
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")

---One step, as core/sqlite/search.h describes it.
---@alias tributary.SearchStep fun(last: string?, limit: integer?): { found: integer, last: string?, rows: string? }?, string?, tributary.Failure?

local search = {}

local MOST_ROWS = 2 ^ 53

---@param call tributary.Call
---@return tributary.Failure?
local function pause(call)
  call:give_way()
  return call:is_over() and call:ending("while it searched an index") or nil
end

---@param call tributary.Call
---@param step tributary.SearchStep
---@return integer? count, string? message, tributary.Failure? failure
function search.count(call, step)
  local count, last = 0, nil
  repeat
    local done, _, failure = step(last)
    if done and done.last then
      failure = pause(call)
    end
    if failure or not done then
      return failures.pass(failure)
    end
    count, last = count + done.found, done.last
  until not last
  return count
end

---@param page tributary.IndexRow[]
---@param text string
---@return tributary.Failure?
local function add_rows(page, text)
  local rows, _, failure = core.json.decode(text)
  for _, row in ipairs(rows or {}) do
    page[#page + 1] = row
  end
  return failure and failures.new("corrupt", "an index is damaged: " .. failures.text(failure))
end

---A position is the count of the rows that have been given, a colon, and the last row's key.
---@param call tributary.Call
---@param step tributary.SearchStep
---@param limit number
---@param terms tributary.Terms
---@return tributary.Pager?, tributary.Bookmark?
function search.pages(call, step, limit, terms)
  local delivered, last_key = 0, nil
  if terms.position then
    local digits
    digits, last_key = terms.position:match("^(%d+):(.+)$")
    delivered = tonumber(digits or "") or math.huge
    if delivered >= math.min(limit, MOST_ROWS) then
      return nil
    end
  end
  local has_ended = limit == 0

  local function fetch()
    if has_ended then
      return nil
    end
    local page, last = {}, last_key
    local size = math.min(terms.page_size or Cursor.DEFAULT_PAGE_SIZE, limit - delivered)
    call:renew()
    repeat
      local done, _, failure = step(last, size - #page)
      if done then
        last, failure = done.last, add_rows(page, done.rows --[[@as string]])
      end
      if not failure and last and #page < size then
        failure = pause(call)
      end
      if failure then
        return failures.pass(failure)
      end
    until not last or #page >= size
    delivered, last_key = delivered + #page, last
    has_ended = not last or delivered >= limit
    return page
  end

  return fetch,
    function()
      return not has_ended and last_key and ("%d:"):format(delivered) .. last_key or nil
    end
end

return search
