-- How far a feed has caught up. No I/O, and no clock.
--
-- A pass brings all that was written before it began, but the reader may put a record off: for an undecided
-- transaction, or because the store has something newer. Beside a live game, every pass may do so. Such a
-- record holds back only the passes since it was first put off, so each pass is complete in the end.
local tables = require("tributary.support.tables")

---@class tributary.Moment
---@field at number
---@field writes integer? how many the record of a named follower's span had had by then

---It is never changed.
---@class tributary.Progress
---@field caught_up tributary.Moment all that was written before this has been given
---@field last_pass tributary.Moment when the last one that has ended began
---@field owed table<string, tributary.Moment> what that one put off, each with how far it has caught up
---@field put_off table<string, tributary.Moment> the same, since then

local progress = {}

local NEVER = { at = -math.huge }

---@type tributary.Progress
progress.NONE = { caught_up = NEVER, last_pass = NEVER, owed = {}, put_off = {} }

---@param old tributary.Progress
---@param names string[] of the records that a read has put off
---@param ended tributary.Moment? when its pass began, if it ended that
---@return tributary.Progress
function progress.after(old, names, ended)
  if not (names[1] or ended) then
    return old
  end
  local put_off = tables.merge(old.put_off)
  for _, name in ipairs(names) do
    put_off[name] = put_off[name] or old.owed[name] or old.last_pass
  end
  if not ended then
    return tables.merge(old, { put_off = put_off })
  end
  local caught_up = ended
  for _, moment in pairs(put_off) do
    caught_up = moment.at < caught_up.at and moment or caught_up
  end
  return { caught_up = caught_up, last_pass = ended, owed = put_off, put_off = {} }
end

return progress
