-- Storing changes that are already in memory, all or none, for a caller who waits: a trade, a gift, or what
-- the function of `transact` has done.
local drafts = require("tributary.lease.drafts")
local failures = require("tributary.support.failure")
local Mutex = require("tributary.driver.mutex")
local room = require("tributary.record.room")
local Transaction = require("tributary.lease.transaction")
local transaction_phases = require("tributary.lease.transaction.phases")

local MOST_MARKS_IN_A_SCRIPT = 8
local LARGE_STATE_BYTES = 256 * 1024

---Each but the first stores its new state beside its old one. One that has no room for both goes first.
---@param holders tributary.Holder[]
---@param captures table<tributary.Holder, tributary.Capture>
local function put_largest_first(holders, captures)
  for position = 2, #holders do
    local holder, capture = holders[position], captures[holders[position]]
    if
      #capture.state.bytes + #(holder.view.state and holder.view.state.bytes or "")
        > LARGE_STATE_BYTES
      and room.spare(holder.entity, drafts.base(holder)) < #capture.state.bytes + LARGE_STATE_BYTES
      and #capture.state.bytes > #captures[holders[1]].state.bytes
    then
      holders[1], holders[position] = holder, holders[1]
    end
  end
end

---Nothing runs in a script's background, so the caller does what cannot wait.
---@param call tributary.Call
---@param holder tributary.Holder
---@param has_mail boolean
local function follow_up(call, holder, has_mail)
  holder:wake()
  local has_chores = has_mail or #(holder.view.header.marks or {}) > MOST_MARKS_IN_A_SCRIPT
  if not holder.upkeep:is_running() and (has_chores or holder.phase ~= "holding") then
    holder:drive(call, "traded")
  end
end

---@param call tributary.Call
---@param changes tributary.Changes
---@param refusal tributary.Failure? why they cannot be stored
---@return tributary.Failure?
return function(call, changes, refusal)
  local holders = changes.holders
  if not refusal then
    put_largest_first(holders, changes.captures)
  end
  local transaction = Transaction.new(changes, call)
  if refusal then
    transaction:tell("impossible", refusal)
  end

  -- Callers take turns, or each would wake for every transaction before its own.
  local returned, raised, unfinished = pcall(
    Mutex.run,
    holders[1].owner.transacting,
    holders[1],
    call,
    function()
      return nil, transaction:finish(call)
    end
  )
  transaction:part_with_caller()
  if not transaction_phases.is_decided(transaction.phase) then
    local failure = returned and unfinished or failures.adopt("invalid_operation", raised)
    holders[1]:tell({ name = "failed", failure = failure, sent_at = call.started })
    holders[1]:wake()
    return failures.unknown(failure)
  end
  local failure = transaction.phase == "aborted" and transaction.failure or nil
  if failure and (not transaction.can_undo or failure.code == "outcome_unknown") then
    return failure -- the leases have ended
  elseif failure and transaction.attempt then
    transaction.attempt:roll_parcels_back(call)
  end
  for _, holder in ipairs(holders) do
    follow_up(call, holder, changes.outgoing[1] ~= nil)
  end
  for _, outgoing in ipairs(changes.outgoing) do
    outgoing.leases:nudge(outgoing.recipient.key.stream.entity_id)
  end
  return failure
end
