-- Which spans a process of a named follower goes for, and where a span is divided. No I/O, and no clock.
-- It only chooses: the leases decide who has a span.

---What one look at a span's record showed.
---@class tributary.Sighting
---@field id string
---@field writes integer
---@field member string? the process that has it
---@field claim tributary.Claim?
---@field is_mine boolean?

---For each span's id, since when its record has had that number of writes.
---@alias tributary.Stillness table<string, { writes: integer, since: number }>

local sharing = {}

---@param before tributary.Stillness
---@param sightings tributary.Sighting[]
---@param now number
---@return tributary.Stillness
function sharing.watch(before, sightings, now)
  local after = {}
  for _, seen in ipairs(sightings) do
    local last = before[seen.id]
    after[seen.id] = last and last.writes == seen.writes and last
      or { writes = seen.writes, since = now }
  end
  return after
end

---@param held table<string, tributary.Sighting[]>
---@return tributary.Sighting[] spans of the member that has the most
local function busiest(held)
  local most = {}
  for _, spans in pairs(held) do
    most = #spans > #most and spans or most
  end
  return most
end

---It takes every span that is free, or whose holder has stopped writing, so that none waits for a fair
---owner. Then it takes from the busiest, for as long as that has two more. So the shares end up even, and
---then nothing moves.
---@param sightings tributary.Sighting[]
---@param stillness tributary.Stillness
---@param now number
---@param luck number from 0 to 1, so that two processes seldom go for the same span
---@return tributary.Sighting[]
function sharing.choose(sightings, stillness, now, luck)
  local chosen, held, mine = {}, {}, 0
  for _, seen in ipairs(sightings) do
    local claim = seen.claim
    if seen.is_mine then
      mine = mine + 1
    -- One who has asked for it needs a duration to get it.
    elseif
      not claim or now - stillness[seen.id].since > claim.duration * (claim.request and 2 or 1)
    then
      chosen[#chosen + 1] = seen
    elseif not claim.request then
      local member = seen.member or claim.holder
      held[member] = held[member] or {}
      table.insert(held[member], seen)
    end
  end
  local most = busiest(held)
  while #most >= mine + #chosen + 2 do
    chosen[#chosen + 1] = table.remove(most, 1 + math.floor(luck * #most) % #most)
    most = busiest(held)
  end
  return chosen
end

---Trailing zeros make no difference to a bound.
---@param bound string
---@return string
function sharing.plain(bound)
  return (bound:gsub("0+$", ""))
end

---A span that a merge has left inside a larger range stays as it is, since it has a position of its own.
---@param span tributary.Span
---@param ranges tributary.Span[] in order
---@return string[] bounds those of the ranges that lie strictly inside the span
function sharing.cuts(span, ranges)
  local cuts, min, max = {}, sharing.plain(span.min), sharing.plain(span.max)
  for _, range in ipairs(ranges) do
    local bound = sharing.plain(range.min)
    cuts[#cuts + 1] = min < bound and bound < max and range.min or nil
  end
  return cuts
end

---Whether a stored value can have come from `cuts`, so that each part is smaller than the span.
---@param span tributary.Span
---@param cuts any
---@return boolean
function sharing.can_divide(span, cuts)
  if type(cuts) ~= "table" or cuts[1] == nil then
    return false
  end
  local last = sharing.plain(span.min)
  for _, cut in ipairs(cuts) do
    if type(cut) ~= "string" or not cut:find("^[0-9A-F]+$") or sharing.plain(cut) <= last then
      return false
    end
    last = sharing.plain(cut)
  end
  return last < sharing.plain(span.max)
end

---@param span tributary.Span
---@param cuts string[]
---@return tributary.Span[]
function sharing.divide(span, cuts)
  local parts = {}
  for position = 1, #cuts + 1 do
    parts[position] = { min = cuts[position - 1] or span.min, max = cuts[position] or span.max }
  end
  return parts
end

return sharing
