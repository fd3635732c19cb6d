-- What a feed does about a record that has a pending state, with no I/O and no clock. A commit does not
-- write to that record, so the feed keeps it in its position and checks it again.
--
-- A mark proves a commit. That there is none proves nothing at first, since a read can be stale, and
-- the current state may then be older than one which has been shown. So that answer counts only
-- once the record has stood still for longer than a replica lags.
local tables = require("tributary.support.tables")

---@class tributary.Undecided
---@field etag string of the write that has the pending state
---@field sequence integer the same
---@field since integer when a feed first met it, in Unix seconds, since positions move between machines
---@field patience number seconds for which `caught_up` waits for it
---@field is_shown boolean? its current state has been given out

---What was read: the record is no longer that write; or else what its first participant says.
---@alias tributary.Finding "moved_on"|"committed"|"open"|"aborted"

local undecided = {}

local LONGEST_LAG_SECONDS = 2
local SHORTEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 3600

---After a lease's duration anyone may fence the transaction, so its server is presumed dead.
---@param view tributary.View
---@param sequence integer
---@param wall integer
---@return tributary.Undecided
function undecided.new(view, sequence, wall)
  local claim = view.header.lease
  return {
    etag = view.etag,
    sequence = sequence,
    since = wall,
    patience = claim and claim.duration or 0,
  }
end

---Another machine's clock may be ahead by any amount, and that must not make it wait for ever.
---@param entry tributary.Undecided
---@param wall integer
---@return number seconds
local function age(entry, wall)
  return math.abs(wall - entry.since)
end

---@param entry tributary.Undecided
---@param finding tributary.Finding
---@param wall integer from before the reads
---@return "pending"|"current"|nil state to show
---@return tributary.Undecided? entry to keep
function undecided.next(entry, finding, wall)
  if finding == "committed" then
    return "pending", nil
  elseif age(entry, wall) <= LONGEST_LAG_SECONDS then
    return nil, entry
  elseif finding == "moved_on" then
    return nil, nil
  end
  return not entry.is_shown and "current" or nil,
    finding == "open" and tables.merge(entry, { is_shown = true }) or nil
end

---Whether `caught_up` has stopped waiting for it.
---@param entry tributary.Undecided
---@param wall integer
---@return boolean
function undecided.is_overdue(entry, wall)
  return entry.is_shown == true and age(entry, wall) > entry.patience
end

---Whether no state of its record has been given out yet.
---@param entry tributary.Undecided
---@return boolean
function undecided.is_withheld(entry)
  return not entry.is_shown
end

---An abandoned transaction stays open until somebody wants one of its players, so the pauses double.
---@param entry tributary.Undecided one that has just been checked
---@param wall integer
---@return number seconds until its next check, unless something calls for one sooner
function undecided.pause(entry, wall)
  return undecided.is_overdue(entry, wall) and math.min(age(entry, wall), LONGEST_PAUSE_SECONDS)
    or SHORTEST_PAUSE_SECONDS
end

return undecided
