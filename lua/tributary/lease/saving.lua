-- A holder's save: the one write that takes the game's state as it is.
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local writes = require("tributary.lease.writes")

---@class tributary.Save
---@field reason "autosave"|"save"|nil for `before_save`
---@field capture tributary.Capture? of the state, if the caller has just made one
---@field without_state boolean? it only lets go

local saving = {}

local UNSTORABLE = { argument = true, too_large = true }

---@param holder tributary.Holder
---@param capture tributary.Capture? the caller's
---@return integer number a save that is asked for now is done once this capture, or a later one, is stored
function saving.first_that_serves(holder, capture)
  return capture and capture.number or holder.captures + 1
end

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
---@param ready tributary.Capture? it serves if none has been made since
---@return tributary.HolderDraft? draft nil if the record already has all of it
---@return tributary.Failure? failure
local function draft_state(holder, base, ready)
  local is_leaving, capture, failure = holder.phase ~= "holding", holder.last_capture, nil
  if ready and ready.number == holder.captures and not is_leaving then
    capture = ready
  elseif not capture then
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
---@param how tributary.Save
---@return "saved"|"unstorable"|nil event, tributary.Failure? failure
function saving.save(holder, call, how)
  local wanted, is_blocked = saving.first_that_serves(holder, how.capture), nil
  local function drafter(base)
    local is_needed = holder.phase ~= "holding" or holder.stored_capture < wanted
    is_blocked = is_needed and holder.queue[1]
    if is_blocked or not is_needed then
      return nil
    elseif holder.game.busy_in then
      return nil, failures.new("invalid_operation", "its state is being changed by a callback")
    elseif how.without_state then
      return Entity.revise(base, drafts.let_go(base))
    elseif holder.phase ~= "holding" then
      holder:announce()
    else
      holder.game:before_save(how.reason)
    end
    return draft_state(holder, base, how.capture)
  end

  local failure
  repeat
    failure = saving.drain(holder, call) or writes.write(holder, call, drafter)
  until failure or not is_blocked
  if failure then
    return UNSTORABLE[failure.code] and not how.without_state and "unstorable" or nil, failure
  end
  if holder:has_new_state() then
    holder.owner.backups:keep(call, holder.entity, drafts.base(holder))
  end
  return "saved"
end

return saving
