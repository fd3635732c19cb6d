-- Performs what holder_phases.lua answers, and alone changes a holder. Any caller may drive one, and may give
-- up or be killed at any yield: whoever comes next goes on from there.
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local endings = require("tributary.lease.endings")
local entries = require("tributary.record.entries")
local failures = require("tributary.support.failure")
local holder_phases = require("tributary.lease.holder_phases")
local offer = require("tributary.lease.delivery")
local recovery = require("tributary.record.recovery")
local room = require("tributary.record.room")
local saving = require("tributary.lease.saving")
local settle_entries = require("tributary.lease.settling")
local tables = require("tributary.support.tables")
local writes = require("tributary.lease.writes")

local EVENTS, now = holder_phases.EVENTS, core.now

---@class tributary.Holder
---@field entity tributary.Entity
---@field game tributary.Game
---@field owner tributary.HeldLeases
---@field upkeep tributary.Upkeep
---@field listener tributary.Listener? with `notify`
---@field captures integer how many there have been
---@field stored_capture integer the number of the latest that is stored
---@field last_state tributary.Stored? as `has_new_state` last found it
---@field is_announced boolean? `before_save` has been told that it is leaving
---@field is_reported boolean? `on_save_failed` has been called since the last save
---@field is_awaited boolean? by a caller of `release`, who will hear of a loss
---@field has_warned boolean? of an unreadable record
---@field cause tributary.Failure? why it could not store its last state
---@field loss tributary.Failure? once it has ended, if changes were lost
local Holder = {}
Holder.__index = Holder

local TIDYING_SECONDS = 2
local LARGE_STATE_BYTES = 512 * 1024
local REASONS = { handed_over = "handover" }

---@param fields tributary.Holder from `holder_phases.new`, with its entity, game, owner and upkeep
---@return tributary.Holder
function Holder.new(fields)
  fields.captures, fields.stored_capture = 0, 0
  fields.last_state = fields.view.state
  return setmetatable(fields, Holder)
end

---@return tributary.Capture? capture, tributary.Failure? failure
function Holder:capture()
  local state, failure = self.game:encode()
  if not state and not failure and drafts.base(self).state then
    failure = failures.new("argument", "lease.state is nil: to remove an entity, delete it")
  end
  self.captures = self.captures + 1
  return not failure and {
    number = self.captures,
    state = state,
    operations = tables.merge(self.operations),
    consumed = tables.merge(self.consumed),
    keep = self.owner.state_type.operation_ids,
  } or nil,
    failure
end

---Whether a write may have landed that it has not heard of.
---@return boolean
function Holder:may_have_written()
  return (self.overtaken or self.open_write and self.open_write.unanswered > 0) and true or false
end

---@return boolean
function Holder:has_heard_lately()
  local heard_at = math.max(self.heard_at, self.listener and self.listener.heard_at or -math.huge)
  return now() - heard_at < self.duration
end

---@param capture tributary.Capture
function Holder:note_stored(capture)
  self.stored_capture, self.is_reported = math.max(self.stored_capture, capture.number), false
  self.operations = tables.without(self.operations, capture.operations)
  self.consumed = tables.without(self.consumed, capture.consumed)
  self:recall_messages("held_back")
end

---@return boolean is_new whether a save or a trade has changed the stored state since this was last asked
function Holder:has_new_state()
  local state, last = drafts.base(self).state, self.last_state
  self.last_state = state
  return state ~= nil and state.bytes ~= (last and last.bytes)
end

---Drops what it knows about entries and messages that its record no longer has.
function Holder:forget_settled()
  local header = self.view.header --[[@as tributary.Header]]
  local present = { [entries.pending_id(self.view) or false] = true }
  for _, mark in ipairs(header.marks or {}) do
    present[mark.id] = true
  end
  for _, message in ipairs(header.mail or {}) do
    present[message.id], present[message.pending and message.pending.id or false] = true, true
  end
  local notes = { self.verdicts, self.marks, self.offered, self.pending_since, self.forwarded }
  for _, known in ipairs(notes) do
    for id in pairs(known) do
      if not present[id] then
        known[id] = nil
      end
    end
  end
end

---A capture with one more id, if the record has room for that.
---@param list "operations"|"consumed" where the id goes
---@param id string?
---@return tributary.Capture? capture, tributary.Failure? failure
function Holder:capture_with(list, id)
  local capture, failure = self:capture()
  if capture then
    capture[list][#capture[list] + 1] = id
    if capture.state and #capture.state.bytes > LARGE_STATE_BYTES then
      failure = room.check(self.entity, self.view, drafts.saved(drafts.base(self), capture))
    end
  end
  return not failure and capture or nil, failure
end

---Lets a user's function change the state, unless the result could not be stored.
---@param list "operations"|"consumed" where its id goes
---@param id string
---@param fn function
---@param ... any
---@return boolean? applied, any refusal as from `Game.try`
---@return tributary.Capture? capture of the result
function Holder:apply(list, id, fn, ...)
  local capture, failure
  local applied, refusal = self.game:change(function(value, undos)
    if list == "operations" then
      self.game:require_change_in_place(value, undos[self.game])
    end
    capture, failure = self:capture_with(list, id)
    return failure
  end, fn, ...)
  if applied then
    table.insert(self[list], id)
  end
  return applied and true, refusal, capture
end

---Tells the game once that it is leaving, so that the state stops changing.
function Holder:announce()
  if not self.is_announced and not self.game.busy_in then
    self.is_announced = true
    self.game:before_save(REASONS[self.ending] or "release")
  end
end

---@param holder tributary.Holder one that has ended
---@return tributary.Ending, tributary.Failure?
local function review_loss(holder)
  if not holder.loss then
    holder.loss = endings.loss(holder)
    if holder.loss then
      holder.owner.state_type.logger:error(holder.loss.message)
    end
  end
  return holder.ending, holder.loss
end

-- The actions that need no I/O, which `tell` performs itself.
---@type table<string, fun(holder: tributary.Holder, event: tributary.HolderEvent)>
local AT_ONCE = {}

AT_ONCE.announce = Holder.announce

function AT_ONCE.report(holder, event)
  -- A game with `before_save` may have changes that its state does not show yet.
  if
    not holder.is_reported
    and holder.upkeep:is_running()
    and (holder.game.callbacks.before_save or endings.has_unsaved(holder))
  then
    holder.is_reported = true
    holder.game:notify("on_save_failed", bind(tables.unpack, { event.failure }))
  end
end

function AT_ONCE.finish(holder, event)
  holder.cause = event.failure or holder.cause
  holder.upkeep:hasten(nil)
  holder.owner:forget(holder)
  holder:announce() -- so that what the game keeps outside the state counts as lost too
  review_loss(holder)
  if holder.ending ~= "released" or not holder.is_awaited then
    holder:report_ending()
  end
end

---A release is no news to the game, unless it has lost changes.
function Holder:report_ending()
  if self.phase == "ended" and (self.ending ~= "released" or self.loss) then
    self.game:notify("on_lost", bind(review_loss, self)) -- again: the game may play on until then
  end
end

---@param is_awaited boolean
function Holder:set_awaited(is_awaited)
  self.is_awaited = is_awaited
end

---@param holder tributary.Holder
---@param event tributary.HolderEvent
---@return string? action
local function advance(holder, event)
  local action, changes = holder_phases.next(holder, event, now())
  if changes then
    for field, value in pairs(changes) do
      holder[field] = value
    end
  end
  return action
end

---@param event tributary.HolderEvent
---@return string? action one that is left for the caller to perform
function Holder:tell(event)
  local action = advance(self, event)
  if AT_ONCE[action] then
    AT_ONCE[action](self, event)
    return nil
  end
  return action
end

---All have changed their phase before the first callback runs, since that could otherwise save one of the others.
---@param group tributary.Holder[]
---@param events table<tributary.Holder, tributary.HolderEvent> whose actions need no I/O
function Holder.tell_all(group, events)
  local actions = {}
  for _, holder in ipairs(group) do
    actions[holder] = events[holder] and advance(holder, events[holder])
  end
  for _, holder in ipairs(group) do
    if actions[holder] then
      AT_ONCE[actions[holder]](holder, events[holder])
    end
  end
end

---Has its upkeep come by when there is work.
function Holder:wake()
  self.upkeep:hasten(agenda.due_at(self))
end

---@param holder tributary.Holder
---@param call tributary.Call
local function settle(holder, call)
  local failure = settle_entries(holder, call)
  if failure and recovery.is_unreadable(failure) and not holder.has_warned then
    holder.has_warned = true
    holder.game:log(
      "warn",
      "a transaction waits for a record that cannot be read: " .. failure.message
    )
  end
end

-- The actions that do I/O. Each gives the event that follows it. `seconds` limits a chore.
---@type table<string, fun(holder: tributary.Holder, call: tributary.Call, seconds: number, capture: tributary.Capture?): string?, tributary.Failure?>
local ACTIONS = {}

local function nothing() end

function ACTIONS.read(holder, call)
  local failure = not holder.open_write and writes.read(holder, call) or nil
  if not failure and holder.open_write then -- the answer to that write says as much
    failure = writes.write(holder, call, nothing)
  end
  return not failure and "checked" or nil, failure
end

function ACTIONS.settle(holder, call, seconds)
  settle(holder, call:within(seconds))
  return "settled"
end

function ACTIONS.tidy(holder, call)
  local failure = saving.drain(holder, call)
  if not failure and holder.view.header.marks then -- what is left, the next holder does
    settle(holder, call:within(math.min(call:remaining() / 2, TIDYING_SECONDS)))
  end
  return not failure and "tidied" or nil, failure
end

function ACTIONS.deliver(holder, call, seconds)
  local stop_at, message = now() + seconds, agenda.next_message(holder)
  while message and holder.phase == "holding" and not holder.game.busy_in do
    holder.offered[message.id] = offer(holder, message)
    call:give_way()
    message = now() < stop_at and not call:is_over() and agenda.next_message(holder) or nil
  end
  return "delivered"
end

function ACTIONS.stamp(holder, call)
  local failure = writes.write(holder, call, function(base)
    return holder.phase == "holding" and agenda.owes_write(holder, now()) and tables.merge(base)
      or nil
  end)
  return not failure and "saved" or nil, failure
end

function ACTIONS.save(holder, call, _, capture)
  return saving.save(holder, call, { reason = "save", capture = capture })
end

function ACTIONS.autosave(holder, call)
  local event, failure = saving.save(holder, call, { reason = "autosave" })
  if event == "unstorable" and holder.phase == "holding" then
    AT_ONCE.report(holder, { name = event, failure = failure })
  end
  return event, failure
end

ACTIONS.let_go = ACTIONS.save

function ACTIONS.let_go_unsaved(holder, call)
  return saving.save(holder, call, { without_state = true })
end

---Tells the holder of an event, and performs actions until it asks for no more.
---@param call tributary.Call
---@param name string the event's
---@param capture? tributary.Capture for "save": the state to store, if the caller has encoded it already
---@return tributary.Failure? failure of the store, or the reason why the state cannot be stored
function Holder:drive(call, name, capture)
  local is_round = name == "due"
  local action, failure, unstorable = self:tell(EVENTS[name]), nil, nil
  while action do
    local seconds = is_round and agenda.time_for_chores(self, now()) or math.huge
    local event
    event, failure = ACTIONS[action](self, call, seconds, capture)
    if event == "unstorable" and failure then
      -- Whatever keeps a last state from being stored, its loss has the code `argument`.
      self.cause = self.phase ~= "holding" and failures.new("argument", failures.text(failure))
        or nil
      unstorable, failure = failure, nil
    end
    action = event and self:tell(EVENTS[event])
  end
  self:tell({
    name = failure and "failed" or "succeeded",
    failure = failure,
    sent_at = call.started,
  })
  self:wake()
  return failure or unstorable
end

---@param transaction tributary.Transaction
function Holder:enqueue(transaction)
  table.insert(self.queue, transaction)
end

---@param transaction tributary.Transaction
function Holder:dequeue(transaction)
  self.queue = tables.without(self.queue, { transaction })
end

---@param id string a transaction's, which has committed
---@param mark tributary.Transaction|true that transaction; or true, once its mark may be dropped
function Holder:note_mark(id, mark)
  self.marks[id] = mark
end

---@param id string that of a transaction with a pending entry here
---@param committed boolean
function Holder:note_verdict(id, committed)
  self.verdicts[id] = committed
end

---@param id string the same
---@return number seconds since it first asked this
function Holder:time_pending(id)
  self.pending_since[id] = self.pending_since[id] or now()
  return now() - self.pending_since[id]
end

---Has messages offered again.
---@param outcome "put_off"|"held_back" those that had this one
function Holder:recall_messages(outcome)
  for id, found in pairs(self.offered) do
    self.offered[id] = found ~= outcome and found or nil
  end
end

return Holder
