-- Does the work of each of a transaction's phases, which phases.lua lists. A transaction is run by
-- whichever call needs it out of the way, and any step can be run again.
local all = require("tributary.driver.all")
local Attempt = require("tributary.lease.transaction.attempt")
local bind = require("tributary.support.bind")
local endings = require("tributary.lease.endings")
local entries = require("tributary.record.entries")
local Event = require("tributary.driver.event")
local failures = require("tributary.support.failure")
local mailbox = require("tributary.record.mailbox")
local tables = require("tributary.support.tables")
local transaction_phases = require("tributary.lease.transaction.phases")
local undo = require("tributary.lease.transaction.undo")
local writes = require("tributary.lease.writes")

---@class tributary.Changes
---@field holders tributary.Holder[] the first commits
---@field captures table<tributary.Holder, tributary.Capture> as they were at the call
---@field outgoing tributary.Outgoing[]
---@field undos table<tributary.Game, fun()>? for `transact`. In a trade or a gift, the game made the changes

---@class tributary.Transaction: tributary.Changes
---@field phase tributary.TransactionPhase
---@field can_undo boolean
---@field attempt tributary.Attempt
---@field caller tributary.Call? while that is still waiting for it
---@field failure tributary.Failure? why it was refused or aborted
---@field decided tributary.Event
local Transaction = {}
Transaction.__index = Transaction

-- How long others wait for a caller to hear a refusal. It may have been killed.
local CALLER_SECONDS = 1
local PERMANENT =
  tables.set_of({ "argument", "bad_request", "corrupt", "invalid_operation", "too_large" })

---@param changes tributary.Changes
---@param caller tributary.Call
---@return tributary.Transaction
function Transaction.new(changes, caller)
  local self = tables.merge(changes, { phase = "queued", caller = caller, decided = Event.new() })
  self.can_undo = changes.undos ~= nil
  for _, holder in ipairs(changes.holders) do
    holder:enqueue(self)
  end
  return setmetatable(self, Transaction)
end

-- What is done on the way from one phase to the next. None of it does I/O.
---@type table<string, fun(transaction: tributary.Transaction, cause: tributary.Failure?, from: string)>
local ACTIONS = {}

function ACTIONS.begin_attempt(transaction)
  if transaction.attempt then
    transaction.attempt:note_verdict(false)
  end
  transaction.attempt = Attempt.new(transaction.holders, transaction.outgoing)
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
  transaction.holders[1]:note_mark(transaction.attempt.entry.id, transaction)
  transaction.attempt:note_verdict(true)
  for _, holder in ipairs(transaction.holders) do
    holder:note_stored(transaction.captures[holder])
  end
end

function ACTIONS.free_mark(transaction)
  transaction.holders[1]:note_mark(transaction.attempt.entry.id, true)
end

function ACTIONS.abort(transaction, cause, from)
  ---@cast cause -nil
  leave_queues(transaction)
  if from == "committing" and transaction.holders[1]:may_have_written() then
    transaction.failure = failures.unknown(cause)
    return undo.end_leases(transaction)
  end
  local details = { reason = mailbox.is_refusal(cause) and cause.reason or "aborted" }
  if not transaction.can_undo then
    local text = "nothing was saved, and the leases have ended: " .. failures.text(cause)
    transaction.failure = failures.new(cause.code, text, details)
    return undo.end_leases(transaction)
  end
  transaction.failure =
    failures.new(cause.code, "nothing was changed: " .. failures.text(cause), details)
  if transaction.attempt then
    transaction.attempt:note_verdict(false)
  end
  undo.restore(transaction)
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
  if self.can_undo and transaction_phases.is_decided(phase) then
    self.undos = nil -- they hold copies of the states, and a mark may keep this for long
    for _, holder in ipairs(self.holders) do
      holder:wake() -- messages may have waited
    end
  end
end

---@return tributary.Failure? refusal of a lease that has ended, or may store nothing new
function Transaction:find_loss()
  for _, holder in ipairs(self.holders) do
    if holder.phase == "ended" or holder.ending == "aborted" then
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
  local function prepare(holder)
    return writes.write(holder, call, function(base)
      if is_current() then
        return attempt:prepare_draft(holder, base, transaction.captures[holder])
      end
    end)
  end
  local others = #transaction.holders - 1
  all.each(failure and 0 or others + #attempt.parcels, nil, function(number)
    local problem
    if number <= others then
      problem = prepare(transaction.holders[number + 1])
    else
      problem = Attempt.post(call, attempt.parcels[number - others])
    end
    failure = failure or problem
  end, call)
  return not failure and "prepared" or nil, failure
end

function STEPS.committing(transaction, call, is_current)
  local first, attempt = transaction.holders[1], transaction.attempt
  for _, earlier in pairs(first.marks) do
    if earlier ~= true and earlier.attempt:is_rolled_forward() then
      earlier:tell("rolled_forward") -- so that this write drops its mark
    end
  end
  local event
  -- No earlier write of the first is unanswered when this runs, so what it sees is final.
  local failure = writes.write(first, call, function(base)
    event = entries.is_marked(base, attempt.entry.id) and "marked"
      or base.header.epoch ~= attempt.entry.epoch and "fenced"
      or nil
    if event or not is_current() or transaction:find_loss() then
      return nil, not event and transaction:find_loss() or nil
    end
    local draft, refusal = attempt:commit_draft(base, transaction.captures[first])
    local on_landed = bind(Transaction.tell, transaction, "marked")
    return draft and tables.merge(draft, { on_landed = on_landed }), refusal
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
  local is_refusal = mailbox.is_refusal(failure)
  local obstacle = self:find_loss() or (is_refusal or PERMANENT[failure.code]) and failure
  if not obstacle then
    return failure
  end
  local is_gift_refused = is_refusal and obstacle == failure and self.caller and not self.can_undo
  self:tell(is_gift_refused and "refused" or "impossible", obstacle)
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

---@param call tributary.Call
---@return tributary.Failure?
function Transaction:roll_forward(call)
  local failure = self.attempt:roll_forward(call)
  if self.attempt:is_rolled_forward() then
    self:tell("rolled_forward")
  end
  return failure
end

return Transaction
