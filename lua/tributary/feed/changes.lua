-- A feed that its caller reads, a page at a time.
local Call = require("tributary.driver.call")
local failures = require("tributary.support.failure")
local positions = require("tributary.feed.position")
local Reader = require("tributary.feed.reader")
local start = require("tributary.feed.start")
local tables = require("tributary.support.tables")

---@class tributary.ChangesOptions: tributary.CallOptions
---@field from? "now"|"beginning"|number a Unix time; the default is "now"
---@field continuation? string from `feed:page()`, in any process. It goes before `from`
---@field page_size? integer a hint
---@field on_corrupt? fun(failure: tributary.Failure) passes over a row that does not decode

---@class tributary.ChangeFeed
---@field _source tributary.FeedSource
---@field _call tributary.Call
---@field _reader tributary.Reader?
---@field _failure tributary.Failure? why it could not start
---@field _is_reading boolean?
local Changes = { __name = "tributary.changes" }
Changes.__index = Changes

local OPTIONS = Call.options({
  from = "any",
  continuation = "string",
  page_size = "positive",
  on_corrupt = "function",
})

local SECONDS_BETWEEN_ASKS = 0.1

---@param source tributary.FeedSource
---@param call tributary.Call
---@param given tributary.ChangesOptions
---@return tributary.ChangeFeed
local function new(source, call, given)
  start.check(given)
  local position, failure = start.position(call, source, given)
  return setmetatable({
    _source = source,
    _call = call,
    _reader = position and Reader.new(source, position, given),
    _failure = failure,
  }, Changes)
end

---Each read has the whole timeout, since a filter may pass over much. A wait has not.
---@param reader tributary.Reader
---@param call tributary.Call
---@return table[]? rows, tributary.Failure? failure
local function next_rows(reader, call)
  call:renew()
  while true do
    local batch, failure = reader:read(call, true)
    if not batch then
      return nil, failure
    end
    reader:accept(batch)
    if batch.rows[1] or not (batch.has_more or batch.is_withholding) then
      return batch.rows
    elseif batch.has_more then
      call:renew():give_way()
    elseif call:find_driver() and call:remaining() > 2 * SECONDS_BETWEEN_ASKS then
      call:sleep(SECONDS_BETWEEN_ASKS)
    else
      return nil, call:ending("while it waited for a transaction to be decided")
    end
  end
end

---The next changes. An empty list means that it has caught up. After a failure it can be called again,
---and nothing is lost.
---@return table[]? rows
---@return string continuation or the failure's message
---@return tributary.Failure? failure
function Changes:page()
  local reader = self._reader
  if not reader then
    return failures.pass(self._failure)
  elseif self._is_reading then
    failures.raise("invalid_operation", "another task is reading this feed")
  end
  self._is_reading = true
  local rows, failure = tables.finally(function()
    self._is_reading = false
  end, pcall(next_rows, reader, self._call))
  if not rows then
    return failures.pass(failure)
  end
  return rows, positions.encode(self._source, reader.position)
end

return { OPTIONS = OPTIONS, new = new }
