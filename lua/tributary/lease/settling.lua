-- Finishing what a transaction has left in records, which anyone may do. docs/exactly-once.md has
-- the protocol. A read can be stale, so each step that cannot be taken back rests on a guarded write.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local mail = require("tributary.lease.mail")
local tables = require("tributary.support.tables")

local settling = {}

local revise = Entity.revise

---@param view tributary.View
---@param id string
---@return boolean
function settling.is_marked(view, id)
  return view.header ~= nil and tables.find(view.header.marks, id, "id") ~= nil
end

---The view once that transaction's entries in it are rolled forward or back; nil if it has none.
---@param view tributary.View
---@param id string
---@param committed boolean
---@return tributary.View?
function settling.resolve(view, id, committed)
  local header = view.header or {}
  local pending = header.pending
  if pending and pending.id == id and committed then
    local changes = mail.consume(header, pending.consumed, pending.keep)
    changes.schema, changes.operations, changes.pending = pending.schema, pending.operations, false
    return { header = headers.with(header, changes), state = view.pending }
  elseif pending and pending.id == id then
    return { header = headers.with(header, { pending = false }), state = view.state }
  end
  local letters = mail.resolve(header.mail, id, committed)
  return letters and revise(view, { mail = letters })
end

---Writes what `fn` makes of another record, or else the same again: that proves the view to have
---been current. A record that had to be made for this is removed afterwards.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@param fn fun(view: tributary.View): tributary.View|false|nil false if no proof is needed
---@return tributary.Failure?
local function prove(call, entity, view, fn)
  local written, _, failure = entity:change(call, function(found)
    local changed = fn(found)
    return changed == nil and headers.with(found, { etag = false }) or changed or nil
  end, view)
  local header = not view.etag and written and not written.state and written.header
  if
    written
    and header
    and not (header.lease or header.mail or header.received or header.pending)
  then
    entity:delete(call, written.etag)
  end
  return failure
end

---Whether the transaction has committed. If it has not, and `may_fence`, it never will.
---@param call tributary.Call
---@param entity tributary.Entity any on the same store
---@param pending tributary.Pending
---@param may_fence boolean
---@return boolean? committed, string? message, tributary.Failure? failure
function settling.decide(call, entity, pending, may_fence)
  local first, _, failure = entity:named(pending.first)
  local view
  if first then
    view, _, failure = first:read(call)
  end
  if not first or not view then
    return failures.pass(failure)
  end
  local committed = settling.is_marked(view, pending.id)
  if not committed and may_fence then
    failure = prove(call, first, view, function(found)
      committed = settling.is_marked(found, pending.id)
      if committed then
        return false
      elseif found.header and found.header.epoch == pending.epoch then
        return revise(found, { epoch = core.random_id() })
      end
    end)
  end
  if failure then
    return failures.pass(failure)
  end
  return committed
end

---Rolls one participant of a committed transaction forward, or proves that this has been done.
---@param call tributary.Call
---@param entity tributary.Entity any on the same store
---@param name string the participant's stream key
---@param id string
---@param known tributary.View? its view, if one is at hand
---@return tributary.Failure?
function settling.forward(call, entity, name, id, known)
  local other, _, failure = entity:named(name)
  local view = known ---@type tributary.View|false|nil
  if other and not view then
    view, _, failure = other:read(call)
  end
  if not other or not view then
    return failure
  end
  return prove(call, other, view, function(found)
    return settling.resolve(found, id, true)
  end)
end

---@param view tributary.View
---@param id string
---@return tributary.View?
function settling.unmark(view, id)
  return settling.is_marked(view, id)
      and revise(view, {
        marks = tables.filter(view.header.marks, function(mark)
          return mark.id ~= id
        end),
      })
    or nil
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@param pending tributary.Pending one that the view has
---@return tributary.View? view, string? message, tributary.Failure? failure
function settling.settle_pending(call, entity, view, pending)
  local committed, message, failure = settling.decide(call, entity, pending, true)
  if failure then
    return nil, message, failure
  end
  return entity:change(call, function(found)
    return settling.resolve(found, pending.id, committed --[[@as boolean]])
  end, view)
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@param mark tributary.Mark
---@return tributary.View? view, string? message, tributary.Failure? failure
local function settle_mark(call, entity, view, mark)
  for _, name in ipairs(mark.others) do
    local failure = settling.forward(call, entity, name, mark.id)
    if failure then
      return failures.pass(failure)
    end
  end
  return entity:change(call, function(found)
    return settling.unmark(found, mark.id)
  end, view)
end

---A view with no pending state; and unless `state_only`, no pending message or mark either.
---@param call tributary.Call
---@param entity tributary.Entity
---@param view tributary.View
---@param state_only? boolean
---@return tributary.View? view, string? message, tributary.Failure? failure
function settling.settle(call, entity, view, state_only)
  while view.header do
    local header = view.header --[[@as tributary.Header]]
    local letter = not state_only and mail.pending(header)[1]
    local pending, mark =
      header.pending or letter and letter.pending, not state_only and (header.marks or {})[1]
    local settled, _, failure
    if pending then
      settled, _, failure = settling.settle_pending(call, entity, view, pending)
    elseif mark then
      settled, _, failure = settle_mark(call, entity, view, mark)
    else
      break
    end
    if not settled then
      return failures.not_applied(failure)
    end
    view = settled
  end
  return view
end

---Reads without writing. It shows a pending state that has been committed.
---@param call tributary.Call
---@param entity tributary.Entity
---@param terms { session_token?: string, if_none_match?: string }
---@return tributary.View|false|nil view, string? message, tributary.Failure? failure
function settling.read_committed(call, entity, terms)
  local view, message, failure = entity:read(call, terms)
  local pending = view and view.header and view.header.pending
  if not view or not pending then
    return view, message, failure
  end
  local committed, _, undecided = settling.decide(call, entity, pending, false)
  if undecided then
    return failures.pass(undecided)
  elseif not committed then
    -- The mark may have been dropped since, and then this record has moved on too.
    view = entity:read(call, { if_none_match = view.etag }) or view
  end
  -- What it shows can change without a write to this record, so it has no etag that stays good.
  local shown = committed and settling.resolve(view, pending.id, true) or view
  return headers.with(
    shown,
    { etag = view.pending and Entity.SUPERSEDED or view.etag, modified_at = view.modified_at }
  )
end

return settling
