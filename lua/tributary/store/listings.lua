-- Cursors over what a store holds: its entries, their keys, and their streams.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local continuation = require("tributary.store.continuation")
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")
local key_parts = require("tributary.support.key_parts")
local paginate = require("tributary.support.paginate")
local tables = require("tributary.support.tables")

---@class tributary.PageOptions: tributary.CallOptions
---@field continuation? string from `cursor:page()` of the same query, in any process
---@field page_size? integer the most that a page holds
---@field session_token? string

---@class tributary.ListOptions: tributary.PageOptions
---@field on_corrupt? fun(failure: tributary.Failure) passes over a document without a valid key

local listings = {}

local OPTIONS = Call.options({
  session_token = "string",
  on_corrupt = "function",
  continuation = "string",
  page_size = "positive",
})
local ENTRIES_OPTIONS = tables.merge(OPTIONS, { since = "seconds" })

---The repository's entries, with these terms beside the caller's.
---@alias tributary.EntrySource fun(own: tributary.Terms): tributary.Pager?, tributary.Bookmark?

---@alias tributary.Lister fun(list: tributary.EntrySource, position: string?, given: table): tributary.Pager?, tributary.Bookmark?

---@param name string
---@param kinds table<string, string>
---@param lister tributary.Lister
---@return fun(repository: tributary.Repository, filter: tributary.StreamFilter?, options: table?): tributary.Cursor
local function define(name, kinds, lister)
  return function(repository, filter, options)
    local parts = tables.merge(check.options(filter, key_parts.FILTER))
    local call, given = Call.begin(options, kinds)
    local failure = key_parts.check(parts)
    if failure then
      return Cursor.failed(failure)
    end
    local function list(own)
      return repository:entries(call, parts, tables.merge(given, own))
    end
    local query =
      { name, continuation.store_of(repository), parts, ("%.17g"):format(given.since or -1) }
    return continuation.cursor(query, given.continuation, function(position)
      return lister(list, position, given)
    end)
  end
end

---@param next_entries tributary.Pager
---@param pick fun(entry: tributary.Entry): any nil to leave it out
---@return tributary.Pager
local function picked_from(next_entries, pick)
  return function()
    local entries, message, failure = next_entries()
    local picked = {}
    for _, entry in ipairs(entries or {}) do
      picked[#picked + 1] = pick(entry)
    end
    return entries and picked, message, failure
  end
end

---@param remembers_all boolean it is not enough to remember the last
---@return fun(entry: tributary.Entry): tributary.StreamKey?
local function new_streams(remembers_all)
  local seen, last = {}, nil
  return function(entry)
    local stream = entry.key.stream
    local text = tostring(stream)
    if text == last or seen[text] then
      return nil
    end
    last = text
    if remembers_all then
      seen[text] = true
    end
    return stream
  end
end

---@type tributary.Bookmark
local function without_order()
  return nil,
    failures.new(
      "invalid_operation",
      "streams has continuations only if it is given a page_size",
      { reason = "not_resumable" }
    )
end

listings.entries = define("entries", ENTRIES_OPTIONS, function(list, position)
  return list({ position = position })
end)

listings.keys = define("keys", OPTIONS, function(list, position)
  local next_entries, bookmark = list({ position = position })
  return next_entries and picked_from(next_entries, function(entry)
    return entry.key
  end),
    bookmark
end)

-- Another process cannot know which streams were seen, so pages need them in order. On Cosmos that
-- costs more, and so a listing without pages does without.
listings.streams = define("streams", OPTIONS, function(list, position, given)
  if not position and not given.page_size then
    return picked_from(assert(list({})), new_streams(true)), without_order
  end
  local size = given.page_size or Cursor.DEFAULT_PAGE_SIZE
  local next_entries = (not position or core.parse_stream_key(position))
    and list({
      in_order = true,
      after_stream = position,
      page_size = math.max(size, Cursor.DEFAULT_PAGE_SIZE),
    })
  if next_entries then
    local streams = Cursor.new(picked_from(next_entries, new_streams(false)))
    return paginate(function()
      return streams:next()
    end, size, tostring)
  end
end)

return listings
