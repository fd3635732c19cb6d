-- When a follower next reads one of its spans, as the table RULES. No I/O, and no clock.

---@class tributary.Pace
---@field due number
---@field failures integer in a row
---@field caught_up_at number all that was written before this has been handled

---@class tributary.PaceEvent
---@field name "more"|"passed"|"failed"|"unheld"|"awaited"
---@field began number? with "passed": when the pass that has ended began
---@field caught_up_at number? with "passed"

---@class tributary.PaceTerms
---@field interval number
---@field backoff tributary.Backoff
---@field awaited_since number? when the latest `caught_up` that still waits was called

local pace = {}

local SECONDS_BETWEEN_AWAITED_PASSES = 0.1

---@type table<string, fun(old: tributary.Pace, event: tributary.PaceEvent, terms: tributary.PaceTerms, now: number): table?>
local RULES = {}

function RULES.more(_, _, _, now)
  return { due = now, failures = 0 }
end

---One pass in each interval, however busy the store is, unless somebody waits for more than it brought.
function RULES.passed(_, event, terms, now)
  local awaited_since, due = terms.awaited_since or -math.huge, event.began + terms.interval
  if event.began < awaited_since then
    due = now
  elseif event.caught_up_at < awaited_since then
    due = math.min(due, event.began + SECONDS_BETWEEN_AWAITED_PASSES)
  end
  return { due = due, failures = 0, caught_up_at = event.caught_up_at }
end

function RULES.failed(old, _, terms, now)
  local failures = old.failures + 1
  return { due = now + terms.backoff:delay(failures), failures = failures }
end

---The store has been silent for a lease's duration, so another process may have the span.
function RULES.unheld(_, _, terms, now)
  return { due = now + terms.interval }
end

function RULES.awaited(old, _, _, now)
  return old.failures == 0 and { due = math.min(old.due, now) } or nil
end

---@param now number
---@return tributary.Pace
function pace.new(now)
  return { due = now, failures = 0, caught_up_at = -math.huge }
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
