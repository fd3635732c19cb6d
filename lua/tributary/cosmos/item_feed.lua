-- What `container:changes` gives: a container's changed items, a page at a time.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local FeedJobs = require("tributary.cosmos.feed_jobs")
local tables = require("tributary.support.tables")

---@class tributary.ItemFeedOptions: tributary.CallOptions
---@field from? "now"|"beginning"|number
---@field continuation? string from `feed:page()` of the same container and key. It overrides `from`
---@field page_size? integer
---@field partition_key? tributary.PartitionKey or the prefix of a hierarchical one

---@class tributary.ItemFeed
---@field _jobs tributary.FeedJobs
---@field _call tributary.Call
---@field _page_size integer?
---@field _position string?
---@field _failure tributary.Failure? why it could not start
---@field _is_reading boolean?
local Feed = { __name = "tributary.feed" }
Feed.__index = Feed

local OPTIONS = Call.options({
  from = "any",
  continuation = "string",
  page_size = "positive",
  partition_key = "any",
})

---Reads past empty pages. The feed keeps how far it got, also if it then fails.
---@param feed tributary.ItemFeed
---@return table[]? items, tributary.Failure? failure
local function next_items(feed)
  local call = feed._call:renew()
  while true do
    local page, failure = feed._jobs:read(call, feed._position, feed._page_size)
    if not page then
      return nil, failure
    end
    feed._position = page.position
    if page.rows[1] or page.caught_up then
      return page.rows
    end
  end
end

---The next items that have changed; none once it has caught up. After a failure, call it again.
---@return table[]? items
---@return string continuation or the failure's message
---@return tributary.Failure? failure
function Feed:page()
  if self._failure then
    return failures.pass(self._failure)
  elseif self._is_reading then
    failures.raise("invalid_operation", "another task is reading this feed")
  end
  self._is_reading = true
  local returned, items, failure = pcall(next_items, self)
  self._is_reading = false
  if not returned then
    error(items, 0)
  elseif not items then
    return failures.pass(failure)
  end
  return items, self._position
end

---A start that failed is not tried again: a later "now" would leave a gap that nobody knew of.
---@param sender tributary.Sender
---@param container tributary.core.Container
---@param options tributary.ItemFeedOptions?
---@return tributary.ItemFeed
return function(sender, container, options)
  local call, given = Call.begin(options, OPTIONS)
  local from, key = given.from, given.partition_key
  if from ~= nil and from ~= "now" and from ~= "beginning" then
    if type(from) ~= "number" or not (from >= 0 and from < math.huge) then
      check.misuse('from must be "now", "beginning" or a Unix time in seconds')
    end
  end
  if key ~= nil then
    check.partition_key(key)
  end

  local feed = setmetatable({
    _jobs = FeedJobs.new(sender, container, type(key) == "table" and tables.merge(key) or key),
    _call = call,
    _page_size = given.page_size,
    _position = given.continuation,
  }, Feed)
  if not feed._position then
    feed._position, feed._failure = feed._jobs:start(call, from or "now")
  end
  return feed
end
