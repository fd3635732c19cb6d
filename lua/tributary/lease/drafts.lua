-- What a holder writes. Each draft says all that is unsaved, so after a lost race it can be made
-- again on whatever the record has become. No I/O.
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local entries = require("tributary.record.entries")
local headers = require("tributary.record.header")
local StateType = require("tributary.record.state_type")
local tables = require("tributary.support.tables")

---A state as it was at one moment, and the ids of what had been applied to it by then.
---@class tributary.Capture
---@field number integer a later one has a higher number
---@field state tributary.Stored?
---@field operations string[]
---@field consumed string[] of messages
---@field keep integer how many ids the record remembers

local drafts = {
  BRIEF_DURATION = 2,
  ---@type tributary.Capture it leaves the stored state as it is
  EMPTY_CAPTURE = { number = 0, operations = {}, consumed = {}, keep = 0 },
}

---The holder's view, without the entries and marks that it knows to be settled.
---@param holder tributary.Holder
---@return tributary.View
function drafts.base(holder)
  local view = holder.view
  for id, committed in pairs(holder.verdicts) do
    view = entries.resolve(view, id, committed) or view
  end
  for id, mark in pairs(holder.marks) do
    view = mark == true and entries.unmark(view, id) or view
  end
  return view
end

---@param base tributary.View
---@param capture tributary.Capture
---@return boolean
function drafts.differs(base, capture)
  local state, stored = capture.state, base.state
  return capture.operations[1] ~= nil
    or capture.consumed[1] ~= nil
    or state ~= nil
      and (not stored or state.bytes ~= stored.bytes or state.schema > stored.schema)
end

---@param base tributary.View
---@param capture tributary.Capture
---@param changes? table more for the header
---@return tributary.View
function drafts.saved(base, capture, changes)
  local all = tables.merge(entries.consume(base.header, capture.consumed, capture.keep), changes)
  all.operations = capture.operations[1]
    and headers.remember(base.header.operations, capture.operations, capture.keep)
  local state = capture.state and StateType.replacing(capture.state, base.state)
  return { header = headers.with(base.header, all), state = state or base.state }
end

---@param base tributary.View
---@param capture tributary.Capture
---@param entry tributary.Pending
---@return tributary.View
function drafts.prepared(base, capture, entry)
  local pending = headers.with(entry, {
    operations = headers.remember(base.header.operations, capture.operations, capture.keep),
    consumed = capture.consumed,
    keep = math.max(capture.keep, #capture.consumed),
  })
  return {
    header = headers.with(base.header, { pending = pending }),
    state = base.state,
    pending = StateType.replacing(capture.state --[[@as tributary.Stored]], base.state),
  }
end

---The changes to a header that give `id` a brief hold.
---@param id string
---@param line string[]? the others in it go on waiting
---@param stamp integer
---@return table
function drafts.brief_hold(id, line, stamp)
  local hold = { holder = id, duration = drafts.BRIEF_DURATION, stamp = stamp, brief = true }
  local waiting = tables.without(line or {}, { id })
  return { lease = headers.with(hold, { waiting = waiting }), epoch = core.random_id() }
end

---The first in line is passed the hold, so that none starves. If a newcomer outside the line has asked, the
---record is left free: that one would see a new holder, and give up.
---@param base tributary.View
---@return table changes to the header that end the holder's lease
function drafts.let_go(base)
  local claim = base.header.lease --[[@as tributary.Claim]]
  local heir = claim.waiting and claim.waiting[1]
  if heir and (claim.request or heir) == heir then
    return drafts.brief_hold(heir, claim.waiting, claim.stamp)
  end
  return { lease = false, epoch = false }
end

---Every write shows that the holder is alive, and strikes out a doubt and a lapsed request.
---@param holder tributary.Holder
---@param draft tributary.View
---@param wall integer
---@return tributary.View
function drafts.stamped(holder, draft, wall)
  local claim, changes = draft.header.lease, { stamp = wall, doubt = false }
  if claim and claim.request and claim.request == holder.lapsed then
    changes.request, changes.asked_at, changes.waiting = false, false, false
  end
  return claim and Entity.revise(draft, { lease = headers.with(claim, changes) }) or draft
end

return drafts
