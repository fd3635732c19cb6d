-- A container's physical partitions, and the session tokens that speak of them. It starts as range
-- 0. A split gives ranges 1 and 2, and a merge range 3, each of which heeds its parents' tokens.
local Ranges = {}
Ranges.__index = Ranges

local ANCESTORS = { [0] = {}, { 0 }, { 0 }, { 0, 1, 2 } }

function Ranges.new()
  return setmetatable({ stage = "whole" }, Ranges)
end

function Ranges:of(partition)
  if self.stage == "split" then
    return 1 + (partition:byte(-2) or 0) % 2
  end
  return self.stage == "merged" and 3 or 0
end

-- The furthest change that the request's token asks of that partition.
function Ranges:asked(request, partition)
  local own, furthest = self:of(partition), 0
  for range, lsn in (request.headers["x-ms-session-token"] or ""):gmatch("(%d+):%-1#(%d+)") do
    for _, heeded in ipairs({ own, table.unpack(ANCESTORS[own]) }) do
      furthest = tonumber(range) == heeded and math.max(furthest, tonumber(lsn)) or furthest
    end
  end
  return furthest
end

return Ranges
