-- What `changes` gives, on a store and on typed state.
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local Feed = require("tributary.support.feed")
local Mutex = require("tributary.driver.mutex")
local positions = require("tributary.feed.position")
local Reader = require("tributary.feed.reader")
local start = require("tributary.feed.start")
local tables = require("tributary.support.tables")
local undecided = require("tributary.feed.undecided")

---@class tributary.ChangesOptions: tributary.CallOptions
---@field from? "now"|"beginning"|number a Unix time; the default is "now"
---@field continuation? string from `feed:page()`, in any process. It goes before `from`
---@field page_size? integer a hint
---@field on_corrupt? fun(failure: tributary.Failure) passes over a row that does not decode

local OPTIONS = Call.options(tables.merge(Feed.OPTIONS, { on_corrupt = "function" }))

---@param batch tributary.FeedBatch
---@return string?
local function obstacle_of(batch)
  for _, entry in pairs(batch.ends_pass and batch.position.undecided or {}) do
    if undecided.is_withheld(entry) then
      return "a transaction to be decided"
    end
  end
end

---@param source tributary.FeedSource
---@param reader tributary.Reader
---@return tributary.FeedPages
local function pages_of(source, reader)
  local pages, called_at = {}, 0

  function pages.read(call, is_first)
    if is_first then
      called_at = core.now()
      reader:begin_pass()
    end
    local batch, failure = reader:read(call, { at = core.now() })
    return batch and {
      rows = batch.rows,
      caught_up = batch.progress.caught_up.at >= called_at,
      waits_for = obstacle_of(batch),
      accept = function()
        reader:accept(batch)
      end,
    },
      failure
  end

  function pages.continuation()
    return positions.encode(source, reader.position)
  end

  return pages
end

---@param source tributary.FeedSource
---@param call tributary.Call
---@param given tributary.ChangesOptions
---@return tributary.Feed
local function new(source, call, given)
  Feed.check_from(given.from)
  local position, failure = start.position(call, source, given)
  local reader = position and Reader.new(source, position, given, undecided.is_withheld)
  return Feed.new(call, Mutex.new(), reader and pages_of(source, reader), failure)
end

return { OPTIONS = OPTIONS, new = new }
