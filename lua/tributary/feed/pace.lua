-- When a follower next reads one of its spans, as the table RULES. No I/O, and no clock.

---@class tributary.Pace
---@field phase "draining"|"waiting"|"idle"|"failing" it waits for an undecided transaction
---@field due number
---@field failures integer in a row
---@field caught_up_at number all that was written before this has been handled

---@class tributary.PaceEvent
---@field name "more"|"undecided"|"caught_up"|"failed"|"unheld"|"awaited"
---@field began number? when the read did

---@class tributary.PaceTerms
---@field interval number
---@field backoff tributary.Backoff
---@field awaited_since number? when the latest `caught_up` that still waits was called

local pace = {}

local SECONDS_BETWEEN_ASKS = 0.1

---@type table<string, fun(old: tributary.Pace, event: tributary.PaceEvent, terms: tributary.PaceTerms, now: number): table?>
local RULES = {}

function RULES.more(_, _, _, now)
  return { phase = "draining", due = now, failures = 0 }
end

function RULES.undecided(_, event, terms)
  local pause = terms.awaited_since and math.min(terms.interval, SECONDS_BETWEEN_ASKS)
  return { phase = "waiting", due = event.began + (pause or terms.interval), failures = 0 }
end

function RULES.caught_up(_, event, terms, now)
  local is_too_early = event.began < (terms.awaited_since or -math.huge)
  local due = is_too_early and now or event.began + terms.interval
  return { phase = "idle", due = due, failures = 0, caught_up_at = event.began }
end

function RULES.failed(old, _, terms, now)
  local failures = old.failures + 1
  return { phase = "failing", due = now + terms.backoff:delay(failures), failures = failures }
end

---The store has been silent for a lease's duration, so another process may have the span.
function RULES.unheld(_, _, terms, now)
  return { due = now + terms.interval }
end

function RULES.awaited(old, _, _, now)
  return old.phase ~= "failing" and { due = math.min(old.due, now) } or nil
end

---@param now number
---@return tributary.Pace
function pace.new(now)
  return { phase = "draining", due = now, failures = 0, caught_up_at = -math.huge }
end

---@param old tributary.Pace
---@param event tributary.PaceEvent
---@param terms tributary.PaceTerms
---@param now number
---@return table? changes to its fields
function pace.next(old, event, terms, now)
  return RULES[event.name](old, event, terms, now)
end

return pace
