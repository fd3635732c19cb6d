-- Trades and gifts, as their callers see them.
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

---@param holders tributary.Holder[]
---@return table<tributary.Holder, tributary.Capture> captures, tributary.Failure? failure the first
local function capture_all(holders)
  local captures, first_failure = {}, nil
  for _, holder in ipairs(holders) do
    if holder.phase == "holding" then
      holder.game:before_save("save")
    end
  end
  for _, holder in ipairs(holders) do
    local capture, failure = holder:capture()
    if holder.phase ~= "holding" then
      failure = endings.refusal(holder)
    elseif capture and not capture.state then
      failure = failures.new("argument", "lease.state is nil")
    end
    captures[holder], first_failure = capture, first_failure or failure
  end
  return captures, first_failure
end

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
---@param is_gift boolean
local function follow_up(call, holder, is_gift)
  holder:wake()
  local has_chores = is_gift or #(holder.view.header.marks or {}) > MOST_MARKS_IN_A_SCRIPT
  if not holder.upkeep:is_running() and (has_chores or holder.phase ~= "holding") then
    holder:drive(call, "traded")
  end
end

---Saves the holders, and sends the gift: all or none.
---@param call tributary.Call
---@param holders tributary.Holder[]
---@param gift tributary.Gift?
---@return tributary.Failure?
function trades.run(call, holders, gift)
  holders[1].entity:require_driver(call)
  local captures, refusal = capture_all(holders)
  if not refusal then
    put_largest_first(holders, captures)
  end
  local transaction = Transaction.new(holders, captures, gift, call)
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
  elseif transaction.phase == "aborted" then
    return transaction.failure
  end
  for _, holder in ipairs(holders) do
    follow_up(call, holder, gift ~= nil)
  end
end

---@param call tributary.Call
---@param is_own fun(holder: tributary.Holder): boolean whether the host that was asked holds it
---@param leases tributary.Lease[]
---@return tributary.Failure?
function trades.save_together(call, is_own, leases)
  local holders, is_listed = {}, {}
  for _, lease in ipairs(leases) do
    local holder = lease._holder
    if holder.phase ~= "ended" and not is_own(holder) then
      check.misuse("the lease on %s belongs to another host", holder.entity:name())
    end
    holder.game:require_idle()
    holders[#holders + 1], is_listed[holder] = not is_listed[holder] and holder or nil, true
  end
  return holders[1] and trades.run(call, holders)
end

return trades
