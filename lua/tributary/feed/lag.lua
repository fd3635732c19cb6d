-- How much follows a position.
local straddling = require("tributary.feed.straddling")
local tables = require("tributary.support.tables")

local MOST_READS = 3

local function ignore() end

---A repository's estimate counts every write, also those of the follower itself. So the first pages are
---read, and only their rows that would show are counted.
---@param call tributary.Call
---@param source tributary.FeedSource
---@param position tributary.Position
---@return integer? lag 0 only if nothing is left but transactions that are not decided
---@return tributary.Failure? failure
return function(call, source, position)
  local at, count = position.at, 0
  for _, entry in pairs(position.undecided) do
    count = count + (entry.is_shown and 0 or 1)
  end
  for number = 1, MOST_READS do
    local marked = position.started and {}
    local terms = { on_corrupt = ignore, continues_pass = number > 1 }
    local page, failure = straddling.read_feed(call, source, at, terms, marked)
    if not page then
      return nil, failure
    end
    at, count =
      page.position, count + #tables.filter(page.rows, function(change)
        return source:shows(change.key)
      end)
    count = count + #tables.sorted_keys(marked or {})
    if page.caught_up then
      return count
    end
  end
  local rest, failure = source:fetch("feed_lag", call, at)
  return rest and count + rest, failure
end
