-- Changes to several entities that happen together or not at all; see docs/exactly-once.md. A
-- transaction is run by whichever call needs it out of the way, and any step can be run again.
local all = require("tributary.driver.all")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local claims = require("tributary.lease.claims")
local core = require("tributary.core")
local Event = require("tributary.driver.event")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local Line = require("tributary.driver.line")
local mail = require("tributary.lease.mail")
local settling = require("tributary.lease.settling")
local tables = require("tributary.support.tables")

---@class tributary.Transaction
---@field id string
---@field holders tributary.Holder[] the first commits
---@field unsaved tributary.Unsaved[] of each, as it was at the call
---@field target tributary.Entity? of a message
---@field letter tributary.Letter?
---@field posted tributary.View? the target with the pending letter
---@field epoch string?
---@field is_prepared boolean?
---@field has_ended boolean?
---@field failure tributary.Failure? if it ended without a commit
---@field caller tributary.Call? while that is still waiting for it
---@field refusal tributary.Failure? the mailbox is full, and the caller has yet to hear it
---@field withdrawn tributary.Event?
---@field forwarded table<any, true> the others that were rolled forward as anyone might
local Transaction = {}
Transaction.__index = Transaction

-- How long others wait for a caller to hear a refusal. It may have been killed.
local CALLER_SECONDS = 1

local FOR_GOOD = {
  argument = true,
  bad_request = true,
  corrupt = true,
  forbidden = true,
  invalid_operation = true,
  too_large = true,
}

---@param holders tributary.Holder[]
---@param target? tributary.Entity
---@param letter? tributary.Letter
---@return tributary.Transaction
function Transaction.new(holders, target, letter)
  return setmetatable({
    id = core.random_id(),
    holders = holders,
    unsaved = {},
    target = target,
    letter = letter,
    forwarded = {},
  }, Transaction)
end

---@private
function Transaction:leave_queues()
  self.has_ended = true
  for _, holder in ipairs(self.holders) do
    holder.queue = tables.without(holder.queue, { self })
  end
end

---@private
function Transaction:succeed()
  if self.has_ended then
    return
  end
  self:leave_queues()
  for position, holder in ipairs(self.holders) do
    holder:saved(self.unsaved[position])
    holder.committed = position > 1 and self.id or holder.committed
  end
  self.holders[1].marked[self.id] = self
  self.holders[1].holdings:wake(self.holders[1])
end

---Lets go in the store too, so that nobody has to wait. What it cannot do is left to the next to come.
---@private
function Transaction:clear_away()
  local call = Call.begin()
  for _, holder in ipairs(self.holders) do
    local view = claims.withdraw(call, holder.entity, holder.id)
    if view and view.header and (view.header.pending or {}).id == self.id then
      settling.settle_pending(call, holder.entity, view, view.header.pending)
    end
  end
  if self.posted then
    settling.settle_pending(call, self.target, self.posted, self.letter.pending)
  end
end

---Each state in memory has its half of the change, so none may ever be saved.
---@param cause tributary.Failure
function Transaction:abort(cause)
  if self.has_ended then
    return
  end
  self:leave_queues()
  if self.is_prepared and self.holders[1]:is_in_doubt() then
    self.failure = select(3, failures.unknown(cause))
  else
    local reason = cause.reason == "mailbox" and "mailbox" or "aborted"
    self.failure = select(
      3,
      failures.new(
        cause.code,
        "nothing was saved, and the leases have ended: " .. failures.text(cause),
        { reason = reason }
      )
    )
  end
  for _, holder in ipairs(self.holders) do
    holder:finish("aborted", self.failure)
  end
  Call.detach(function()
    self:clear_away()
  end)
end

---The caller is leaving, and will not yield before it has put a refused gift back. So the lease can
---stand, unless a later transaction has encoded the state without that gift.
function Transaction:part_with_caller()
  self.caller = nil
  if self.refusal and self.holders[1].queue[2] then
    self:abort(self.refusal)
  elseif self.refusal and not self.has_ended then
    self.failure = self.refusal
    self:leave_queues()
  end
  if self.withdrawn then
    self.withdrawn:set()
  end
end

---Until its caller has heard the refusal, the state lacks the gift, and must not be saved.
---@private
---@param call tributary.Call
---@return tributary.Failure?
function Transaction:await_caller(call)
  self.withdrawn = self.withdrawn or Event.new()
  local _, _, failure = call:within(CALLER_SECONDS):wait(self.withdrawn, "behind a refused message")
  if failure and call:is_over() then
    return failure
  end
  self:abort(self.refusal)
end

---@private
---@return tributary.Failure?
function Transaction:find_loss()
  for _, holder in ipairs(self.holders) do
    if holder.ended then
      return (select(3, holder:refusal()))
    end
  end
end

---@private
---@return tributary.Pending
function Transaction:pending()
  return { id = self.id, first = self.holders[1].entity:name(), epoch = self.epoch }
end

---@private
---@param call tributary.Call
---@param position integer
---@return tributary.Failure?
function Transaction:prepare_state(call, position)
  local holder, unsaved = self.holders[position], self.unsaved[position]
  return select(
    3,
    holder:commit(call, function(base)
      if self.has_ended or (base.header.pending or {}).id == self.id then
        return nil
      end
      local pending = headers.with(self:pending(), {
        schema = holder.state_type.schema,
        operations = holder:operations_after(base, unsaved),
        consumed = unsaved.consumed,
        keep = holder.state_type.operation_ids,
      })
      return {
        header = headers.with(base.header, { pending = pending }),
        state = base.state,
        pending = unsaved.state,
      }
    end)
  )
end

---@private
---@param call tributary.Call
---@return tributary.Failure?
function Transaction:prepare(call)
  local failure, _
  self.epoch = self.epoch or self.holders[1].view.header.epoch
  if self.letter and not self.posted then
    self.letter.pending = self:pending()
    self.posted, _, failure = mail.post(call, self.target, self.letter, function()
      return not self.has_ended
    end)
  end
  all.each(#self.holders - 1, nil, function(number)
    local own = self:prepare_state(call, number + 1)
    failure = failure or own
  end)
  self.is_prepared = not failure
  return failure
end

---@private
---@return string[]
function Transaction:others()
  local names = { self.target and self.target:name() }
  for position = 2, #self.holders do
    names[#names + 1] = self.holders[position].entity:name()
  end
  return names
end

---No earlier write of the first is in doubt when `fn` runs, so it is safe to give up there.
---@private
---@param call tributary.Call
---@return tributary.Failure?
function Transaction:commit(call)
  local first = self.holders[1]
  return select(
    3,
    first:commit(call, function(base)
      if settling.is_marked(base, self.id) then
        self:succeed()
      elseif base.header.epoch ~= self.epoch then
        self:abort(
          select(
            3,
            failures.new("conflict", "another process came for one of the entities meanwhile")
          )
        )
      elseif self:find_loss() then
        self:abort(self:find_loss() --[[@as tributary.Failure]])
      end
      if self.has_ended then
        return nil
      end
      local marks, others = tables.merge(base.header.marks), self:others()
      marks[#marks + 1] = others[1] and { id = self.id, others = others }
      return first:with_unsaved(base, self.unsaved[1], { marks = marks }), bind(self.succeed, self)
    end)
  )
end

---@private
---@param call tributary.Call
---@return tributary.Failure? failure one that leaves it to be tried again
function Transaction:run(call)
  local first = self.holders[1]
  return select(
    3,
    Line.of(first.state_type.lines, self, call):run(call, function()
      local failure = self.refusal
      if not self.has_ended and not self.is_prepared and not failure then
        failure = self:find_loss() or self:prepare(call)
      end
      if failure and failure.reason == "mailbox" and self.caller then
        self.refusal = failure
        return
      elseif not self.has_ended and not failure then
        failure = self:commit(call)
      end
      local may_commit = self.is_prepared and first:is_in_doubt() and not first.ended
      if failure and not may_commit and (self:find_loss() or FOR_GOOD[failure.code]) then
        self:abort(self:find_loss() or failure)
      end
      if not self.has_ended then
        return failures.pass(failure)
      end
    end)
  )
end

---The transaction that has to run before this one can, or else itself.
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

---@param call tributary.Call
---@return tributary.Failure? failure if it has not ended
function Transaction:finish(call)
  while not self.has_ended and not (self.refusal and call == self.caller) do
    local first = self:first_in_the_way()
    local failure = (first.refusal and first.await_caller or first.run)(first, call)
    if failure and not self.has_ended then
      return failure
    end
  end
end

---@private
---@param holder tributary.Holder
---@return boolean
function Transaction:is_settled_in(holder)
  return self.forwarded[holder] or (holder.view.header.pending or {}).id ~= self.id
end

---Whether its mark may be dropped.
---@return boolean
function Transaction:is_settled()
  for position = 2, #self.holders do
    if not self:is_settled_in(self.holders[position]) then
      return false
    end
  end
  return not self.target or self.forwarded[self.target] ~= nil
end

---@param call tributary.Call
---@return tributary.Failure?
function Transaction:settle_others(call)
  local function forward(other, entity, view)
    local failure = settling.forward(call, entity, entity:name(), self.id, view)
    self.forwarded[other] = not failure or nil
    return failure
  end
  local failure = self.target
    and not self.forwarded[self.target]
    and forward(self.target, self.target, self.posted)
  for position = 2, #self.holders do
    local holder = self.holders[position]
    if not failure and not self:is_settled_in(holder) and not holder.ended then
      failure = select(3, holder:flush(call))
    end
    if holder.ended and not self:is_settled_in(holder) then
      failure = forward(holder, holder.entity)
    end
  end
  return failure or nil
end

return Transaction
