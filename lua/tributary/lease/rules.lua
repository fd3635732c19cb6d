-- The decisions of a lease, with no I/O and no clock of their own. `now` is this process's monotonic
-- time. `wall` may be wrong by any amount, so it only ever hastens a question or shortens a wait.
local rules = {}

local CHECKS_PER_DURATION = 3
local STAMP_DURATIONS, ABANDONED_DURATIONS, LAPSED_DURATIONS = 20, 60, 2

---@param claim tributary.Claim
---@param wall number
---@return boolean
function rules.looks_abandoned(claim, wall)
  return wall - claim.stamp > ABANDONED_DURATIONS * claim.duration
end

---How long a holder gets to answer. Half a duration has one of its checks in it.
---@param claim tributary.Claim
---@param wall number
---@return number
function rules.patience(claim, wall)
  return rules.looks_abandoned(claim, wall) and claim.duration / 2 or claim.duration
end

---What a newcomer has seen so far.
---@class tributary.Watch
---@field holder string|false|nil the first that it saw, or false for none
---@field request string?
---@field since number? when it first saw that request

---A newcomer's next move. It notes what it sees in `watch`.
---@param claim tributary.Claim?
---@param me string
---@param watch tributary.Watch
---@param now number
---@param wall number
---@return "take"|"ask"|"wait"|"won"|"lost"
function rules.approach(claim, me, watch, now, wall)
  if watch.holder == nil then
    watch.holder = claim and claim.holder or false
  end
  if not claim then
    return "take"
  elseif claim.holder == me then
    return "won"
  elseif claim.holder ~= watch.holder then
    return "lost"
  end
  -- Its own request counts from the first time, even if the holder has struck it out since.
  if watch.request ~= me and watch.request ~= claim.request then
    watch.request, watch.since = claim.request, claim.request and now
  end
  if watch.since and now - watch.since >= rules.patience(claim, wall) then
    return "take"
  end
  return claim.request and "wait" or "ask"
end

---When a newcomer reads again.
---@param claim tributary.Claim
---@param watch tributary.Watch
---@param now number
---@param wall number
---@return number seconds
function rules.pause(claim, watch, now, wall)
  local left = (watch.since or now) + rules.patience(claim, wall) - now
  return math.max(math.min(claim.duration / 30, 0.5, left), 0.001)
end

---Whether a holder still holds what it reads.
---@param header tributary.Header?
---@param known tributary.Header the last that it saw
---@param me string
---@return "held"|"stale"|"taken"|"deleted"
function rules.standing(header, known, me)
  if not header or header.life ~= known.life then
    return "deleted"
  elseif header.writes < known.writes then
    return "stale"
  end
  return header.lease and header.lease.holder == me and "held" or "taken"
end

---A holder's times.
---@class tributary.Plan
---@field duration number
---@field autosave number
---@field heard_at number when the last request that the store answered was sent
---@field stamped_at number
---@field check_at number
---@field save_at number
---@field lapsed string? a request that is not to be honoured

---@param duration number
---@param autosave number
---@param now number
---@param phase number from 0 to 1, which spreads the leases of a process over each period
---@return tributary.Plan
function rules.plan(duration, autosave, now, phase)
  return {
    duration = duration,
    autosave = autosave,
    heard_at = now,
    stamped_at = now,
    check_at = now + duration / CHECKS_PER_DURATION * (1 - phase),
    save_at = now + autosave * (1 - phase),
  }
end

---Notes the store's answer to a request that was sent at `sent_at`. A newcomer waits one duration
---at most, so an old request that is found after a long silence has lost its newcomer.
---@param plan tributary.Plan
---@param claim tributary.Claim
---@param sent_at number
---@param wall number
function rules.heard(plan, claim, sent_at, wall)
  local long = LAPSED_DURATIONS * plan.duration
  if
    claim.request
    and sent_at - plan.heard_at > long
    and wall - (claim.asked_at or wall) > long + 1
  then
    plan.lapsed = claim.request
  end
  plan.heard_at = math.max(plan.heard_at, sent_at)
end

---The next time in a period's own rhythm, so that leases which were spread stay so.
---@param due number
---@param period number
---@param now number
---@return number
local function advance(due, period, now)
  return now < due and due or due + period * (math.floor((now - due) / period) + 1)
end

---@param plan tributary.Plan
---@param now number
---@return boolean
function rules.take_check(plan, now)
  local is_due = now >= plan.check_at
  plan.check_at = advance(plan.check_at, plan.duration / CHECKS_PER_DURATION, now)
  return is_due
end

---@param plan tributary.Plan
---@param now number
function rules.saved(plan, now)
  plan.save_at = advance(plan.save_at, plan.autosave, now)
end

---What the claim asks of its holder.
---@param plan tributary.Plan
---@param claim tributary.Claim
---@param now number
---@return "hand_over"|"stamp"|nil
function rules.chore(plan, claim, now)
  if claim.request and claim.request ~= plan.lapsed then
    return "hand_over"
  elseif
    claim.request
    or claim.doubt
    or now - plan.stamped_at >= (STAMP_DURATIONS - 1) * plan.duration
  then
    return "stamp"
  end
end

---@param plan tributary.Plan
---@param now number
---@param has_failed boolean
---@return number when the holder next has something to do
function rules.next_due(plan, now, has_failed)
  if has_failed then
    return now + math.min(plan.duration / CHECKS_PER_DURATION, plan.autosave, 1)
  end
  return math.min(plan.check_at, plan.save_at)
end

---Whether a round starts so late that a newcomer could have taken the entity with its changes unsaved.
---@param plan tributary.Plan
---@param lateness number
---@return boolean
function rules.is_too_late(plan, lateness)
  return lateness > plan.duration - plan.duration / CHECKS_PER_DURATION
end

---@param plan tributary.Plan
---@param now number
---@return boolean
function rules.is_in_touch(plan, now)
  return now - plan.heard_at < plan.duration
end

return rules
