-- Does the work of each of a transaction's phases, which transaction_phases.lua lists. A transaction is run by
-- whichever call needs it out of the way, and any step can be run again.
local all = require("tributary.driver.all")
local bind = require("tributary.support.bind")
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local endings = require("tributary.lease.endings")
local entries = require("tributary.record.entries")
local Event = require("tributary.driver.event")
local failures = require("tributary.support.failure")
local Holder = require("tributary.lease.holder")
local mailbox = require("tributary.record.mailbox")
local recovery = require("tributary.record.recovery")
local tables = require("tributary.support.tables")
local transaction_phases = require("tributary.lease.transaction_phases")
local writes = require("tributary.lease.writes")

---One try at preparing and committing. After a fence the next has a new id, and the new epoch.
---@class tributary.Attempt
---@field entry tributary.Pending
---@field message tributary.Message?
---@field posted tributary.View? the recipient with the pending message

---@class tributary.Gift
---@field recipient tributary.Entity
---@field message tributary.Message

---@class tributary.Transaction
---@field phase tributary.TransactionPhase
---@field holders tributary.Holder[] the first commits
---@field captures table<tributary.Holder, tributary.Capture> as they were at the call
---@field gift tributary.Gift?
---@field attempt tributary.Attempt
---@field caller tributary.Call? while that is still waiting for it
---@field failure tributary.Failure? why it was refused or aborted
---@field decided tributary.Event
---@field forwarded table<any, true> the others that were rolled forward as anyone might
local Transaction = {}
Transaction.__index = Transaction

-- How long others wait for a caller to hear a refusal. It may have been killed.
local CALLER_SECONDS = 1
local PERMANENT =
  tables.set_of({ "argument", "bad_request", "corrupt", "invalid_operation", "too_large" })

---@param holders tributary.Holder[]
---@param captures table<tributary.Holder, tributary.Capture>
---@param gift tributary.Gift?
---@param caller tributary.Call
---@return tributary.Transaction
function Transaction.new(holders, captures, gift, caller)
  local self = setmetatable({
    phase = "queued",
    holders = holders,
    captures = captures,
    gift = gift,
    caller = caller,
    decided = Event.new(),
    forwarded = {},
  }, Transaction)
  for _, holder in ipairs(holders) do
    holder:enqueue(self)
  end
  return self
end

-- What is done on the way from one phase to the next. None of it does I/O.
---@type table<string, fun(transaction: tributary.Transaction, cause: tributary.Failure?, from: string)>
local ACTIONS = {}

function ACTIONS.begin_attempt(transaction)
  local first = transaction.holders[1]
  local entry =
    { id = core.random_id(), first = first.entity:name(), epoch = first.view.header.epoch }
  local message = transaction.gift
    and tables.merge(transaction.gift.message, { id = core.random_id(), pending = entry })
  transaction.attempt = { entry = entry, message = message }
end

---@param transaction tributary.Transaction
local function leave_queues(transaction)
  for _, holder in ipairs(transaction.holders) do
    holder:dequeue(transaction)
  end
  transaction.decided:set()
end

ACTIONS.keep_leases = leave_queues

function ACTIONS.note_commit(transaction)
  leave_queues(transaction)
  for position, holder in ipairs(transaction.holders) do
    holder:note_stored(transaction.captures[holder])
    if position == 1 then
      holder:note_mark(transaction.attempt.entry.id, transaction)
    else
      holder:note_verdict(transaction.attempt.entry.id, true)
    end
  end
end

function ACTIONS.free_mark(transaction)
  transaction.holders[1]:note_mark(transaction.attempt.entry.id, true)
end

-- The game's tables already hold the change, and the store never will, so none of them may be saved.
function ACTIONS.end_leases(transaction, cause, from)
  ---@cast cause -nil
  if from == "committing" and transaction.holders[1]:may_have_written() then
    transaction.failure = failures.unknown(cause)
  else
    local text = "nothing was saved, and the leases have ended: " .. failures.text(cause)
    local reason = cause.reason == "mailbox" and "mailbox" or "aborted"
    transaction.failure = failures.new(cause.code, text, { reason = reason })
  end
  leave_queues(transaction)
  Holder.abort_all(transaction.holders, transaction.failure)
end

---@param event string
---@param cause tributary.Failure?
function Transaction:tell(event, cause)
  local from = self.phase
  local phase, action = transaction_phases.next(from, event)
  self.phase = phase
  if phase ~= from then
    self.failure = cause or self.failure
  end
  if action then
    ACTIONS[action](self, cause, from)
  end
end

---@return tributary.Failure? refusal of a lease that has ended
function Transaction:find_loss()
  for _, holder in ipairs(self.holders) do
    if holder.phase == "ended" then
      return endings.refusal(holder)
    end
  end
end

-- The work of each phase. It gives the event that came of it, if any did.
---@type table<string, fun(transaction: tributary.Transaction, call: tributary.Call, is_current: fun(): boolean): string?, tributary.Failure?>
local STEPS = {}

function STEPS.queued(transaction)
  local loss = transaction:find_loss()
  return not loss and "turn" or nil, loss
end

function STEPS.preparing(transaction, call, is_current)
  local attempt, failure = transaction.attempt, transaction:find_loss()
  if not failure and attempt.message and not attempt.posted then
    local posted
    posted, failure = mailbox.post(call, transaction.gift.recipient, { attempt.message })
    failure = failure or posted and posted.refusals[attempt.message]
    attempt.posted = not failure and posted and posted.view or nil
  end
  all.each(failure and 0 or #transaction.holders - 1, nil, function(number)
    local holder = transaction.holders[number + 1]
    local unwritten = writes.write(holder, call, function(base)
      local is_needed = is_current() and entries.pending_id(base) ~= attempt.entry.id
      return is_needed and drafts.prepared(base, transaction.captures[holder], attempt.entry) or nil
    end)
    failure = failure or unwritten
  end)
  if failure and failure.reason == "mailbox" and transaction.caller then
    return "mailbox_full", failure
  end
  return not failure and "prepared" or nil, failure
end

---@param transaction tributary.Transaction
---@param base tributary.View
---@return tributary.Mark[]
local function marks_with_own(transaction, base)
  local marks, others =
    tables.merge(base.header.marks), { transaction.gift and transaction.gift.recipient:name() }
  for position = 2, #transaction.holders do
    others[#others + 1] = transaction.holders[position].entity:name()
  end
  marks[#marks + 1] = others[1] and { id = transaction.attempt.entry.id, others = others }
  return marks
end

function STEPS.committing(transaction, call, is_current)
  local first, entry = transaction.holders[1], transaction.attempt.entry
  for _, earlier in pairs(first.marks) do
    if earlier ~= true and earlier:is_rolled_forward() then
      earlier:tell("rolled_forward") -- so that this write drops its mark
    end
  end
  local event
  -- No earlier write of the first is unanswered when this runs, so what it sees is final.
  local failure = writes.write(first, call, function(base)
    event = entries.is_marked(base, entry.id) and "marked"
      or base.header.epoch ~= entry.epoch and "fenced"
      or nil
    if event or not is_current() or transaction:find_loss() then
      return nil, not event and transaction:find_loss() or nil
    end
    local draft =
      drafts.saved(base, transaction.captures[first], { marks = marks_with_own(transaction, base) }) --[[@as tributary.HolderDraft]]
    draft.on_landed = bind(Transaction.tell, transaction, "marked")
    return draft
  end)
  if event == "fenced" and first.overtaken then -- it may have committed, and its mark been dropped
    return "impossible",
      failures.new("conflict", "another process came for one of the entities meanwhile")
  end
  return event, failure
end

function STEPS.refused(transaction, call)
  local failure = call:within(CALLER_SECONDS):wait(transaction.decided, "behind a refused message")
  if failure and call:is_over() then
    return nil, failure
  end
  return "impossible", transaction.failure
end

---@private
---@param call tributary.Call
---@return tributary.Failure? failure one that leaves it to be tried again
function Transaction:step(call)
  local first, phase, attempt = self.holders[1], self.phase, self.attempt
  local function is_current()
    return self.phase == phase and self.attempt == attempt
  end
  local event, failure = STEPS[phase](self, call, is_current)
  if not is_current() then
    return nil
  end
  if event then
    self:tell(event, failure)
    return nil
  elseif not failure or (phase == "committing" and first.open_write and first.phase ~= "ended") then
    return failure -- that write may yet commit it
  end
  local obstacle = self:find_loss() or PERMANENT[failure.code] and failure
  if not obstacle then
    return failure
  end
  self:tell("impossible", obstacle)
end

---The transaction that has to be decided before this one can, or else itself.
---@private
---@return tributary.Transaction
function Transaction:first_in_the_way()
  local found = self
  repeat
    local blocked = found
    for _, holder in ipairs(blocked.holders) do
      found = holder.queue[1] ~= blocked and holder.queue[1] or found
    end
  until found == blocked
  return found
end

---@private
---@param call tributary.Call
---@return tributary.Failure?
function Transaction:advance(call)
  if self.phase == "refused" then
    return self:step(call) -- outside the mutex, which the caller may be waiting for
  end
  local _, failure = self.holders[1].owner.transacting:run(self, call, function()
    local failure
    while
      not failure
      and self.phase ~= "refused"
      and not transaction_phases.is_decided(self.phase)
    do
      failure = self:step(call)
    end
    return nil, failure
  end)
  return failure
end

---Runs it, and those before it, until it is decided or its caller has a refusal to hear.
---@param call tributary.Call
---@return tributary.Failure? failure if it is neither
function Transaction:finish(call)
  while
    not transaction_phases.is_decided(self.phase)
    and not (self.phase == "refused" and call == self.caller)
  do
    local failure = self:first_in_the_way():advance(call)
    if failure and not transaction_phases.is_decided(self.phase) then
      return failure
    end
  end
end

---The caller is leaving, and will not yield before it has put a refused gift back. So the lease can
---stand, unless a later transaction has captured the state without that gift.
function Transaction:part_with_caller()
  self.caller = nil
  if self.phase == "refused" then
    self:tell(self.holders[1].queue[2] and "impossible" or "heard", self.failure)
  end
end

---@private
---@param holder tributary.Holder
---@return boolean
function Transaction:is_settled_in(holder)
  return self.forwarded[holder] or entries.pending_id(holder.view) ~= self.attempt.entry.id
end

---@return boolean
function Transaction:is_rolled_forward()
  for position = 2, #self.holders do
    if not self:is_settled_in(self.holders[position]) then
      return false
    end
  end
  return not self.gift or self.forwarded[self.gift] ~= nil
end

---@param call tributary.Call
---@return tributary.Failure?
function Transaction:roll_forward(call)
  local id, failure = self.attempt.entry.id, nil
  local function forward(other, entity, view)
    local own = recovery.roll_forward(call, entity, id, view)
    self.forwarded[other], failure = not own or self.forwarded[other], failure or own
  end
  if self.gift and not self.forwarded[self.gift] then
    forward(self.gift, self.gift.recipient, self.attempt.posted)
  end
  for position = 2, #self.holders do
    local holder = self.holders[position]
    if not failure and not self:is_settled_in(holder) and holder.phase ~= "ended" then
      failure = writes.write(holder, call, function(base)
        return not self:is_settled_in(holder) and tables.merge(base) or nil
      end)
      failure = holder.phase ~= "ended" and failure or nil
      holder:wake()
    end
    if holder.phase == "ended" and not self:is_settled_in(holder) then
      forward(holder, holder.entity, holder.view)
    end
  end
  if self:is_rolled_forward() then
    self:tell("rolled_forward")
  end
  return failure
end

return Transaction
