-- Whether a target's snapshot has changes that the one about to replace it lacks.
local headers = require("tributary.record.header")
local times = require("tributary.cli.times")
local untyped = require("tributary.state.untyped")

---A frame's count of writes travels with it. A time does not, since a target gives new ones, so
---times decide only between snapshots that have no write in common.
---@param existing tributary.Envelope
---@param incoming tributary.Envelope
---@param trusts_times boolean false if the target's time may be only that of an earlier import
---@return string? evidence nil if the target's is not newer
return function(existing, incoming, trusts_times)
  local there, here = untyped.header(existing), untyped.header(incoming)
  local fate = there
    and here
    and there.life
    and there.life == here.life
    and headers.fate(here, there)
  if there and here and fate == "stale" then
    return ("it is at write %d, and the source at write %d"):format(there.writes, here.writes)
  elseif fate == "refused" then
    return "each has writes that the other lacks"
  elseif
    fate ~= "applied"
    and trusts_times
    and (existing.modified_at or 0) > (incoming.modified_at or math.huge)
  then
    return ("it is from %s, and the source's from %s"):format(
      times.show(existing.modified_at),
      times.show(incoming.modified_at)
    )
  end
end
