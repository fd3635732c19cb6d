-- Storing changes that are already in memory, all or none, for a caller who waits: a trade, a gift, or what
-- the function of `transact` has done.
local check = require("tributary.support.check")
local drafts = require("tributary.lease.drafts")
local endings = require("tributary.lease.endings")
local failures = require("tributary.support.failure")
local Mutex = require("tributary.driver.mutex")
local room = require("tributary.record.room")
local Transaction = require("tributary.lease.transaction")
local transaction_phases = require("tributary.lease.transaction_phases")

local trades = {}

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
function trades.commit(call, changes, refusal)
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
  if failure and (not changes.undos or failure.code == "outcome_unknown") then
    return failure
  elseif failure and transaction.attempt then
    transaction.attempt:take_back_parcels(call)
  end
  for _, holder in ipairs(holders) do
    follow_up(call, holder, changes.outgoing[1] ~= nil)
  end
  return failure
end

---Saves the holders' states as the game has changed them, and sends the messages.
---@param call tributary.Call
---@param holders tributary.Holder[]
---@param outgoing tributary.Outgoing[]
---@return tributary.Failure?
function trades.run(call, holders, outgoing)
  holders[1].entity:require_driver(call)
  for _, holder in ipairs(holders) do
    if holder.phase == "holding" then
      holder.game:before_save("save")
    end
  end
  local captures, refusal = {}, nil
  for _, holder in ipairs(holders) do
    local capture, failure = holder:capture()
    if holder.phase ~= "holding" then
      failure = endings.refusal(holder)
    elseif capture and not capture.state then
      failure = failures.new("argument", "lease.state is nil")
    end
    captures[holder], refusal = capture, refusal or failure
  end
  return trades.commit(
    call,
    { holders = holders, captures = captures, outgoing = outgoing },
    refusal
  )
end

---@param call tributary.Call
---@param is_own fun(leases: tributary.HeldLeases): boolean whether they are the asked host's
---@param leases tributary.Lease[]
---@return tributary.Failure?
function trades.save_together(call, is_own, leases)
  local holders, is_listed = {}, {}
  for _, lease in ipairs(leases) do
    local holder = lease._holder
    if holder.phase ~= "ended" and not is_own(holder.owner) then
      check.misuse("the lease on %s belongs to another host", holder.entity:name())
    end
    holder.game:require_idle()
    holders[#holders + 1], is_listed[holder] = not is_listed[holder] and holder or nil, true
  end
  return holders[1] and trades.run(call, holders, {})
end

return trades
