-- What `container:changes` gives: a container's changed items, a page at a time.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local Feed = require("tributary.support.feed")
local FeedJobs = require("tributary.cosmos.feed_jobs")
local Mutex = require("tributary.driver.mutex")
local tables = require("tributary.support.tables")

---@class tributary.ItemFeedOptions: tributary.CallOptions
---@field from? "now"|"beginning"|number
---@field continuation? string from `feed:page()` of the same container and key. It overrides `from`
---@field page_size? integer
---@field partition_key? tributary.PartitionKey or the prefix of a hierarchical one

local OPTIONS = Call.options(tables.merge(Feed.OPTIONS, { partition_key = "any" }))

---@param jobs tributary.FeedJobs
---@param position string
---@param page_size integer?
---@return tributary.FeedPages
local function pages_of(jobs, position, page_size)
  local pages = {}

  function pages.read(call, is_first)
    local terms = { page_size = page_size, continues_pass = not is_first }
    local page, failure = jobs:read(call, position, terms)
    return page and {
      rows = page.rows,
      caught_up = page.caught_up,
      accept = function()
        position = page.position
      end,
    },
      failure
  end

  function pages.continuation()
    return position
  end

  return pages
end

---@param sender tributary.Sender
---@param container tributary.core.Container
---@param options tributary.ItemFeedOptions?
---@return tributary.Feed
return function(sender, container, options)
  local call, given = Call.begin(options, OPTIONS)
  local key = given.partition_key
  Feed.check_from(given.from)
  if key ~= nil then
    check.partition_key(key)
  end

  local jobs = FeedJobs.new(sender, container, type(key) == "table" and tables.merge(key) or key)
  local position, failure = given.continuation, nil
  if not position then
    position, failure = jobs:start(call, given.from or "now")
  end
  return Feed.new(
    call,
    Mutex.new(),
    position and pages_of(jobs, position, given.page_size),
    failure
  )
end
