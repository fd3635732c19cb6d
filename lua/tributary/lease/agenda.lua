-- What a holder has to do, and when. No I/O, and no clock of its own.
local drafts = require("tributary.lease.drafts")

local agenda = { STAMP_DURATIONS = 19 }

local CHECKS_PER_DURATION, GAPS_BUSY = 3, 5

---@param holder { duration: number }
---@return number seconds between two reads of the record
function agenda.period(holder)
  return holder.duration / CHECKS_PER_DURATION
end

---Settling and delivering must not put off the next check, or a newcomer would wait in vain.
---@param holder tributary.Holder
---@param now number
---@return number seconds
function agenda.time_for_chores(holder, now)
  local period = agenda.period(holder)
  return math.min(math.max(holder.check_at - now, period / 4), period)
end

---Whether an abort could still put the state back. Until then the library changes it no further.
---@param holder tributary.Holder
---@return boolean
function agenda.is_provisional(holder)
  return holder.queue[1] ~= nil and holder.queue[1].can_undo
end

---@param holder tributary.Holder
---@return tributary.Message? message the next to deliver
function agenda.next_message(holder)
  if agenda.is_provisional(holder) then
    return nil
  end
  for _, message in ipairs(holder.takes_messages and holder.view.header.mail or {}) do
    if
      not holder.offered[message.id]
      and (not message.pending or holder.verdicts[message.pending.id])
    then
      return message
    end
  end
end

---Whether the record needs a write even if the state does not. Only a write can prove a read stale.
---@param holder tributary.Holder
---@param now number
---@return boolean
function agenda.owes_write(holder, now)
  local claim = holder.view.header.lease --[[@as tributary.Claim]]
  local stamp_every = holder.stamp_every
    or holder.interval and math.huge
    or agenda.STAMP_DURATIONS * holder.duration
  return holder.freshness ~= "current"
    or (claim.doubt or claim.request) ~= nil
    or now - holder.stamped_at >= stamp_every
    or drafts.base(holder) ~= holder.view
end

---Another's write is refused if one of the holder's lands between its read and that write. So a holder that
---writes without a break would keep out every message and newcomer.
---@param holder tributary.Holder
---@param now number
---@return number seconds to wait before its next write
function agenda.pause(holder, now)
  local is_due = holder.phase == "holding"
    and holder.stamped_at - holder.busy_since >= GAPS_BUSY * holder.gap
  return is_due and math.max(holder.stamped_at + holder.gap - now, 0) or 0
end

---@param holder tributary.Holder
---@return number
function agenda.autosave_at(holder)
  return (holder.is_touched or not holder.needs_touch) and holder.save_at or math.huge
end

---@param holder tributary.Holder
---@return number? due when its next round is; nil once it has ended
function agenda.due_at(holder)
  if holder.phase == "ended" then
    return nil
  elseif holder.retry_at then
    return holder.retry_at --[[@as number]]
  elseif
    holder.phase ~= "holding"
    or holder.has_news
    or holder.must_settle
    or agenda.next_message(holder)
  then
    return 0
  end
  return math.min(holder.check_at, agenda.autosave_at(holder))
end

---The next time in a period's own rhythm, so that leases which were spread stay so.
---@param due number
---@param period number
---@param now number
---@return number
function agenda.advance(due, period, now)
  return now < due and due or due + period * (math.floor((now - due) / period) + 1)
end

return agenda
