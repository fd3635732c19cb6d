-- Finishing what a transaction has left in records, which anyone may do. docs/topics/exactly-once.md
-- has the protocol. A read can be stale, so each step that cannot be taken back rests on a guarded write.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local entries = require("tributary.record.entries")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local notices = require("tributary.record.notices")

local recovery = {}

---Writes what `fn` makes of another record, or else the same again: that proves the view to have
---been current. A record that had to be made for this is removed afterwards.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@param fn fun(view: tributary.View): tributary.View|false|nil false if no proof is needed
---@return tributary.Failure?
local function prove(call, entity, view, fn)
  local written, failure = entity:change(call, function(found)
    local changed = fn(found)
    return changed == nil and headers.with(found, { etag = false }) or changed or nil
  end, view)
  if written and not view.etag then
    entity:delete_if_empty(call, written)
  end
  return failure
end

---@param call tributary.Call
---@param entity tributary.Entity any on the same store
---@param name string a stream key
---@param session_token string?
---@return { entity: tributary.Entity, view: tributary.View }? other, tributary.Failure? failure
local function read_other(call, entity, name, session_token)
  local other, failure = entity:named(name)
  local view
  if other then
    view, failure = other:read(call, { session_token = session_token })
  end
  return view and { entity = other, view = view } or nil, failure
end

---Whether the transaction has committed. One that has not, and still could, is kept from it by a
---fence, or else left undecided.
---@param call tributary.Call
---@param entity tributary.Entity any on the same store
---@param pending tributary.Pending
---@param may_fence boolean
---@return boolean? committed nil if it is undecided
---@return tributary.Failure? failure
function recovery.decide(call, entity, pending, may_fence)
  local first, failure = read_other(call, entity, pending.first)
  if not first then
    return nil, failure
  end
  local committed
  local function judge(view)
    local can_commit = view.header and view.header.epoch == pending.epoch
    committed = entries.is_marked(view, pending.id)
    if committed or (can_commit and not may_fence) then
      committed = committed or nil
      return false
    end
    return can_commit and Entity.revise(view, { epoch = core.random_id() }) or nil
  end
  failure = prove(call, first.entity, first.view, judge)
  if failure then
    return nil, failure
  end
  return committed
end

---Rolls one participant of a committed transaction forward, or proves that this has been done.
---@param call tributary.Call
---@param participant tributary.Entity
---@param id string
---@param view tributary.View the latest that is at hand
---@return tributary.Failure?
function recovery.roll_forward(call, participant, id, view)
  local resolved, header
  local failure = prove(call, participant, view, function(found)
    resolved, header = entries.resolve(found, id, true), found.header
    return resolved
  end)
  if resolved and not failure and entries.pending_id(view) ~= id then -- a message is now due
    notices.leave(call, participant, header.lease, { writes = header.writes + 1 })
  end
  return failure
end

---Takes out the messages of a transaction that its own process knows to be aborted. If that fails, their
---recipient finds out for itself.
---@param call tributary.Call
---@param recipient tributary.Entity
---@param id string
---@param view tributary.View the latest that is at hand
function recovery.roll_back(call, recipient, id, view)
  local written = recipient:change(call, function(found)
    return entries.resolve(found, id, false)
  end, view)
  if written then
    recipient:delete_if_empty(call, written)
  end
end

---Rolls forward all that a mark names. Afterwards the mark may be dropped.
---@param call tributary.Call
---@param entity tributary.Entity the one that has the mark
---@param mark tributary.Mark
---@param forwarded table<string, true> those that earlier calls have done. It adds to them
---@return tributary.Failure? failure one that may pass, or else the last
function recovery.roll_others_forward(call, entity, mark, forwarded)
  local last
  for _, name in ipairs(mark.others) do
    if not forwarded[name] and entity:named(name) then -- else there is no such record to wait for
      local other, failure = read_other(call, entity, name)
      failure = other and recovery.roll_forward(call, other.entity, mark.id, other.view) or failure
      if failure and not recovery.is_unreadable(failure) then
        return failure
      end
      last, forwarded[name] = failure or last, not failure or nil
    end
  end
  return last
end

---@param failure tributary.Failure
---@return boolean
function recovery.is_unreadable(failure)
  return failure.code == "corrupt" or failure.reason == "newer_format"
end

---A view with no pending state.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@return tributary.View? view, tributary.Failure? failure
function recovery.settle_state(call, entity, view)
  local current, failure = view, nil ---@type tributary.View?, tributary.Failure?
  while current and entries.pending_id(current) do
    local pending = current.header.pending --[[@as tributary.Pending]]
    local committed
    committed, failure = recovery.decide(call, entity, pending, true)
    if failure then
      break
    end
    current, failure = entity:change(call, function(found)
      return entries.resolve(found, pending.id, committed == true)
    end, current)
  end
  return not failure and current or nil, failures.not_applied(failure)
end

---A view with no pending entry and no mark. One that depends on an unreadable record is dropped, so that
---a delete is always possible.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@param spares_unreadable boolean? it keeps such a message or mark, and what follows that
---@return tributary.View? view, tributary.Failure? failure
function recovery.settle_all(call, entity, view, spares_unreadable)
  local current = view ---@type tributary.View?
  while current and current.header do
    local pending = current.header.pending or entries.pending_messages(current)[1]
    local mark, committed = (current.header.marks or {})[1], nil
    local failure
    if pending then
      committed, failure = recovery.decide(call, entity, pending, true)
    elseif mark then
      failure = recovery.roll_others_forward(call, entity, mark, {})
    else
      break
    end
    local is_unreadable = failure and recovery.is_unreadable(failure)
    if is_unreadable and spares_unreadable and not current.header.pending then
      break
    elseif not failure or is_unreadable then
      current, failure = entity:change(call, function(found)
        if pending then
          return entries.resolve(found, pending.id, committed == true)
        end
        return found.header and entries.unmark(found, mark.id)
      end, current)
    end
    if failure then
      return nil, failures.not_applied(failure)
    end
  end
  return current
end

---Reads without writing. It shows a pending state that has been committed.
---@param call tributary.Call
---@param entity tributary.Entity
---@param terms { session_token?: string, if_none_match?: string }
---@return tributary.View|false|nil view, tributary.Failure? failure
function recovery.read_committed(call, entity, terms)
  local view, failure = entity:read(call, terms)
  local pending, token = view and view.header and view.header.pending, terms.session_token
  if not view or not pending then
    return view, failure
  end
  local first, unread = read_other(call, entity, pending.first, token)
  if not first then
    return nil, unread
  end
  local committed = entries.is_marked(first.view, pending.id)
  if not committed then
    -- The mark may have been dropped since, and then this record has moved on too.
    view = entity:read(call, { if_none_match = view.etag, session_token = token }) or view
  end
  -- What it shows can change without a write to this record, so it has no etag that stays good.
  local shown = committed and entries.resolve(view, pending.id, true) or view
  return headers.with(
    shown,
    { etag = view.pending and Entity.SUPERSEDED or view.etag, modified_at = view.modified_at }
  )
end

return recovery
