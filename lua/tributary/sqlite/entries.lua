-- The entries of a SQLite file, in the order of their keys.
local core = require("tributary.core")
local Cursor = require("tributary.support.cursor")
local failures = require("tributary.support.failure")
local key_parts = require("tributary.support.key_parts")
local paginate = require("tributary.support.paginate")

---Gives a run: some rows of the next stream. Without a version it starts after the stream `after`.
---@alias tributary.RunReader fun(after: string, after_version: integer?): table?, string?, tributary.Failure?

local entries = {}

---The text that every matching stream starts with.
---@param filter tributary.StreamFilter
---@return string
local function prefix_of(filter)
  local prefix = ""
  for position, part in ipairs(key_parts.NAMES) do
    if not filter[part] then
      break
    end
    prefix = prefix .. filter[part] .. (position < #key_parts.NAMES and "|" or "")
  end
  return prefix
end

---@param text string what a row has as its stream
---@param stream tributary.StreamKey? that text, if it parses
---@return tributary.Failure
function entries.damage(text, stream)
  return failures.new(
    "corrupt",
    ("a stored snapshot has the stream '%s', %s"):format(
      text:sub(1, 160),
      stream and "and a version that is none" or "which is not a stream key"
    )
  )
end

---@param run table rows of one stream
---@param stream tributary.StreamKey?
---@param terms tributary.Terms
---@return tributary.Entry[]? entries, string? message, tributary.Failure? failure
local function entries_of(run, stream, terms)
  local found = {}
  for _, row in ipairs(run) do
    if not stream or not row.version then
      local failure = entries.damage(run.stream, stream)
      if not terms.on_corrupt then
        return failures.pass(failure)
      end
      terms.on_corrupt(failure)
    elseif row.modified_at >= (terms.since or row.modified_at) then
      found[#found + 1], row.key = row, stream:at(row.version)
    end
    run.last, row.version = row.version or run.last, nil
  end
  return found
end

---@param read_run tributary.RunReader
---@param filter tributary.StreamFilter
---@param terms tributary.Terms
---@param after string? a stream's key; by default it starts with the first that can match
---@param after_version integer?
---@return tributary.Pager
function entries.by_run(read_run, filter, terms, after, after_version)
  local prefix = prefix_of(filter)
  if not after then
    after, after_version = prefix, -1
  end
  return function()
    local run, message, failure = read_run(after, after_version)
    if not run then
      return nil, message, failure
    elseif #run == 0 or run.stream:sub(1, #prefix) ~= prefix then
      return nil
    end
    local stream, found = core.parse_stream_key(run.stream), {} ---@type tributary.StreamKey?, table?
    if not stream or key_parts.match(stream, filter) then
      found, message, failure = entries_of(run, stream, terms)
    end
    after, after_version = run.stream, run.is_full and run.last or nil
    return found, message, failure
  end
end

---A position is the key of a page's last entry.
---@param read_run tributary.RunReader
---@param filter tributary.StreamFilter
---@param terms tributary.Terms
---@return tributary.Pager?, tributary.Bookmark?
function entries.pages(read_run, filter, terms)
  local last = terms.position and core.parse_snapshot_key(terms.position)
  if terms.position and not last then
    return nil
  end
  local after = last and tostring(last.stream) or terms.after_stream
  local cursor = Cursor.new(entries.by_run(read_run, filter, terms, after, last and last.version))
  return paginate(
    function()
      return cursor:next()
    end,
    terms.page_size or Cursor.DEFAULT_PAGE_SIZE,
    function(entry)
      return tostring(entry.key)
    end
  )
end

return entries
