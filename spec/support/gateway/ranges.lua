-- A container's physical partitions, and the session tokens that speak of them. It starts as range
-- 0. Each split or merge makes ranges with the next ids, which heed their ancestors' tokens.
local values = require("spec.support.gateway.values")

local Ranges = {}
Ranges.__index = Ranges

function Ranges.new()
  local ranges = setmetatable({ history = {} }, Ranges)
  ranges.live = { ranges:make("", "FF", {}) }
  return ranges
end

function Ranges:make(min, max, predecessors)
  local parents, is_listed = values.array(), {}
  for _, predecessor in ipairs(predecessors) do
    for _, id in ipairs({ predecessor.id, table.unpack(predecessor.parents) }) do
      parents[#parents + 1], is_listed[id] = not is_listed[id] and id or nil, true
    end
    predecessor.gone_at = #self.history
  end
  local range =
    { id = tostring(#self.history), minInclusive = min, maxExclusive = max, parents = parents }
  table.insert(self.history, range)
  return range
end

-- Every hash is below 40.
local function middle_of(range)
  local function number(bound)
    return tonumber(((bound == "FF" and "40" or bound) .. ("0"):rep(12)):sub(1, 12), 16)
  end
  return ("%012X"):format(math.floor((number(range.minInclusive) + number(range.maxExclusive)) / 2))
end

-- Splits the range at that position, in the middle or at the EPK `at`.
function Ranges:split(position, at)
  local parent = table.remove(self.live, position)
  at = at or middle_of(parent)
  table.insert(self.live, position, self:make(parent.minInclusive, at, { parent }))
  table.insert(self.live, position + 1, self:make(at, parent.maxExclusive, { parent }))
end

-- Merges the range at that position with the next.
function Ranges:merge(position)
  local left, right = self.live[position], table.remove(self.live, position + 1)
  self.live[position] = self:make(left.minInclusive, right.maxExclusive, { left, right })
  self.live[position].is_merged = true
end

-- Splits, evenly for a power of two, until there are so many.
function Ranges:divide(count)
  local position = 1
  while #self.live < count do
    self:split(position)
    position = position + 2 <= #self.live and position + 2 or 1
  end
end

-- One split or merge, which keeps the count from 2 to 9.
function Ranges:churn()
  if #self.live <= 2 or #self.live < 9 and math.random(2) == 1 then
    self:split(math.random(#self.live))
  else
    self:merge(math.random(#self.live - 1))
  end
end

function Ranges:of(epk)
  for _, range in ipairs(self.live) do
    if epk < range.maxExclusive then
      return range
    end
  end
end

-- The range that a request names, unless it is gone.
function Ranges:named(headers)
  for _, range in ipairs(self.live) do
    if range.id == headers["x-ms-documentdb-partitionkeyrangeid"] then
      return range
    end
  end
end

-- The EPKs that a request asks of that range.
function Ranges.bounds(headers, range)
  local min, max = headers["x-ms-start-epk"], headers["x-ms-end-epk"]
  if min or max then
    assert(headers["x-ms-read-key-type"] == "EffectivePartitionKeyRange", "the key type is wrong")
    assert(min >= range.minInclusive and max <= range.maxExclusive, "the EPKs leave the range")
  end
  return min or range.minInclusive, max or range.maxExclusive
end

-- The furthest change that the request's token asks of that range.
function Ranges.asked(request, range)
  local furthest = 0
  for id, lsn in (request.headers["x-ms-session-token"] or ""):gmatch("(%d+):%-1#(%d+)") do
    for _, heeded in ipairs({ range.id, table.unpack(range.parents) }) do
      furthest = id == heeded and math.max(furthest, tonumber(lsn)) or furthest
    end
  end
  return furthest
end

-- As a feed it also lists ranges that have lately gone, and at most `page_size` in a reply.
function Ranges:list(request, container_rid, page_size)
  local listed, last = self.live, #self.history
  if request.headers["a-im"] then
    listed, last = {}, tonumber(request.headers["if-none-match"] or 0)
    while last < #self.history and #listed ~= page_size do
      last = last + 1
      local range = self.history[last]
      listed[#listed + 1] = (range.gone_at or math.huge) > #self.history - 8 and range or nil
    end
  end
  return {
    status = listed[1] and 200 or 304,
    headers = { etag = last },
    body = listed[1] and { _rid = container_rid, PartitionKeyRanges = listed, _count = #listed },
  }
end

return Ranges
