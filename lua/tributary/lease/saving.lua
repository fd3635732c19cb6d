-- A holder's save: the one write that takes the game's state as it is.
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local writes = require("tributary.lease.writes")

local saving = {}

local UNSTORABLE = { argument = true, too_large = true }

---Runs the holder's transactions, so far as they have been called by now.
---@param holder tributary.Holder
---@param call tributary.Call
---@return tributary.Failure?
function saving.drain(holder, call)
  local last = holder.queue[#holder.queue]
  return last and last:finish(call)
end

---@param holder tributary.Holder
---@param base tributary.View
---@return tributary.HolderDraft? draft nil if the record already has all of it
---@return tributary.Failure? failure
local function draft_state(holder, base)
  local is_leaving, capture, failure = holder.phase ~= "holding", holder.last_capture, nil
  if not capture then
    capture, failure = holder:capture()
  end
  if not capture then
    return nil, failure
  elseif
    not (is_leaving or drafts.differs(base, capture) or agenda.owes_write(holder, core.now()))
  then
    holder:note_stored(capture)
    return nil
  end
  local draft = drafts.saved(base, capture, is_leaving and drafts.let_go(base) or nil) --[[@as tributary.HolderDraft]]
  draft.on_landed = bind(holder.note_stored, holder, capture)
  return draft
end

---Stores the state, and lets go if the holder is leaving. A state with half of a transaction in it must
---not be stored, so those go first. One of them, or another save, may store all that this was asked to.
---@param holder tributary.Holder
---@param call tributary.Call
---@param reason "autosave"|"save"|nil for `before_save`
---@param without_state boolean? it only lets go
---@return "saved"|"unstorable"|nil event, tributary.Failure? failure
function saving.save(holder, call, reason, without_state)
  local asked, is_blocked = holder.captures, nil
  local function drafter(base)
    local is_needed = holder.phase ~= "holding" or holder.stored_capture <= asked
    is_blocked = is_needed and holder.queue[1]
    if is_blocked or not is_needed then
      return nil
    elseif holder.game.busy_in then
      return nil, failures.new("invalid_operation", "its state is being changed by a callback")
    elseif without_state then
      return Entity.revise(base, drafts.let_go(base))
    elseif holder.phase ~= "holding" then
      holder:announce()
    elseif reason then
      holder.game:before_save(reason)
    end
    return draft_state(holder, base)
  end

  local failure
  repeat
    failure = saving.drain(holder, call) or writes.write(holder, call, drafter)
  until failure or not is_blocked
  if failure then
    return UNSTORABLE[failure.code] and not without_state and "unstorable" or nil, failure
  end
  if holder:has_new_state() then
    holder.owner.backups:keep(call, holder.entity, drafts.base(holder))
  end
  return "saved"
end

return saving
