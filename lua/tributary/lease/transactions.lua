-- Starting transactions, and what a holder does about those that it is in.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local settling = require("tributary.lease.settling")
local tables = require("tributary.support.tables")
local Transaction = require("tributary.lease.transaction")

local transactions = {}

local MOST_MARKS_IN_A_SCRIPT = 8

---Runs the transactions that a holder is in.
---@param call tributary.Call
---@param holder tributary.Holder
---@return tributary.Failure?
function transactions.drain(call, holder)
  local last = holder.queue[#holder.queue]
  return last and last:finish(call)
end

---Settles the others of what a holder has committed, and then drops its marks.
---@param call tributary.Call
---@param holder tributary.Holder
---@return tributary.Failure?
function transactions.tidy(call, holder)
  if not next(holder.marked) then
    return nil
  end
  for _, mark in ipairs(holder.view.header.marks or {}) do
    local failure = holder.marked[mark.id] and holder.marked[mark.id]:settle_others(call)
    if failure then
      return failure
    end
  end
  local _, _, failure = holder:flush(call)
  for id in pairs(holder.marked) do
    holder.marked[id] = settling.is_marked(holder.view, id) and holder.marked[id] or nil
  end
  return failure
end

---@param call tributary.Call
---@param holders tributary.Holder[]
---@param target? tributary.Entity
---@param letter? tributary.Letter
---@return true? committed, string? message, tributary.Failure? failure
function transactions.run(call, holders, target, letter)
  local transaction = Transaction.new(holders, target, letter)
  local refusal
  for position, holder in ipairs(holders) do
    local returned, unsaved, _, failure = pcall(holder.capture, holder)
    if holder.ended or holder.leaving then
      failure = select(3, holder:refusal())
    elseif not returned or (unsaved and not unsaved.state) then
      failure =
        select(3, failures.adopt("argument", not returned and unsaved or "lease.state is nil"))
    end
    transaction.unsaved[position], refusal = unsaved, refusal or failure
  end
  for _, holder in ipairs(holders) do
    table.insert(holder.queue, transaction)
  end
  if refusal then
    transaction:abort(refusal)
  end

  transaction.caller = call
  local unfinished, first = transaction:finish(call), holders[1]
  transaction:part_with_caller()
  if unfinished and not transaction.has_ended then
    first.holdings:wake(first)
    return failures.unknown(unfinished)
  elseif transaction.failure then
    return failures.pass(transaction.failure)
  elseif
    not first.appointment and (target or #(first.view.header.marks or {}) > MOST_MARKS_IN_A_SCRIPT)
  then
    transactions.tidy(call, first) -- nothing runs in a script's background
  end
  return true
end

---@param call tributary.Call
---@param keepers tributary.Keepers those of the host that was asked
---@param leases tributary.Lease[]
---@return true? saved, string? message, tributary.Failure? failure
function transactions.save_together(call, keepers, leases)
  local holders = {}
  for _, lease in ipairs(leases) do
    local holder = lease._holder
    holder:require_idle()
    if holder.holdings.keepers ~= keepers and not holder.ended then
      check.misuse("the lease on %s belongs to another host", holder.entity:name())
    end
    holders[#holders + 1] = not tables.find(holders, holder) and holder or nil
  end
  if not holders[1] then
    return true
  end
  return transactions.run(call, holders)
end

return transactions
