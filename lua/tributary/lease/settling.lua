-- Finds out what a holder may do with the marks and pending messages in its record. Its next write does it.
local entries = require("tributary.record.entries")
local recovery = require("tributary.record.recovery")

---@param holder tributary.Holder
---@param call tributary.Call
---@param mark tributary.Mark
---@return tributary.Failure?
local function settle_mark(holder, call, mark)
  local own = holder.marks[mark.id]
  if own then
    return own ~= true and own:roll_forward(call) or nil
  end
  -- An earlier holder's. One round may be too short for all that it names, so each goes on from the last.
  local forwarded = holder.forwarded[mark.id] or {}
  holder.forwarded[mark.id] = forwarded
  local failure = recovery.roll_others_forward(call, holder.entity, mark, forwarded)
  if not failure then
    holder:note_mark(mark.id, true)
  end
  return failure
end

---The sender is fenced only after a duration, since it is probably alive and about to commit.
---@param holder tributary.Holder
---@param call tributary.Call
---@param pending tributary.Pending
---@return tributary.Failure?
local function settle_message(holder, call, pending)
  if holder.verdicts[pending.id] ~= nil then
    return nil
  end
  local may_fence = holder:time_pending(pending.id) >= holder.duration
  local committed, failure = recovery.decide(call, holder.entity, pending, may_fence)
  if committed ~= nil then
    holder:note_verdict(pending.id, committed)
  end
  return failure
end

---One that fails holds up no other, and is tried again at the next check.
---@param holder tributary.Holder
---@param call tributary.Call
---@return tributary.Failure? failure the last
return function(holder, call)
  local view, failure = holder.view, nil
  for _, mark in ipairs(view.header.marks or {}) do
    failure = settle_mark(holder, call, mark) or failure
  end
  for _, pending in ipairs(entries.pending_messages(view)) do
    failure = settle_message(holder, call, pending) or failure
  end
  return failure
end
