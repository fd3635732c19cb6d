-- A held entity as its game sees it.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local core = require("tributary.core")
local duties = require("tributary.lease.duties")
local failures = require("tributary.support.failure")
local mail = require("tributary.lease.mail")
local rules = require("tributary.lease.rules")
local tables = require("tributary.support.tables")
local transactions = require("tributary.lease.transactions")

---@class tributary.Lease
---@field entity_id string
---@field state any
---@field _holder tributary.Holder
local Lease = { __name = "tributary.lease" }
Lease.__index = Lease

---@param lease tributary.Lease
---@param options tributary.CallOptions?
---@return tributary.Holder, tributary.Call
local function begin(lease, options)
  lease._holder:require_idle()
  return lease._holder, (Call.begin(options))
end

---@param failure tributary.Failure?
---@return true? done, string? message, tributary.Failure? failure
local function result(failure)
  if failure then
    return failures.pass(failure)
  end
  return true
end

---False once the lease is ending, and while the store has been silent for a duration.
---@return boolean
function Lease:is_held()
  local holder = self._holder
  return not holder.ended and not holder.leaving and rules.is_in_touch(holder.plan, core.now())
end

---@param options? tributary.CallOptions
---@return true? saved, string? message, tributary.Failure? failure
function Lease:save(options)
  local holder, call = begin(self, options)
  if holder.ended then
    return holder:refusal()
  end
  return result((holder.appointment and duties.save or duties.save_unattended)(call, holder))
end

---Saves, and lets go. After a passing failure the library keeps trying.
---@param options? tributary.CallOptions
---@return true? released, string? message, tributary.Failure? failure
function Lease:release(options)
  local holder, call = begin(self, options)
  holder.leaving = holder.leaving or not holder.ended and "released" or nil
  holder.holdings:wake(holder, holder.plan.duration / 3) -- in case this caller is killed, or fails
  return result(duties.release(call, holder, "released"))
end

---Calls `fn(state)` unless that id is remembered, and saves. `fn` may not yield. If it returns
---false, fails or raises, its changes are undone and the id is not remembered.
---@param operation_id string
---@param fn fun(state: any): any, string?
---@param options? tributary.CallOptions
---@return boolean? stored, string? message, tributary.Failure? failure
function Lease:once(operation_id, fn, options)
  check.argument(operation_id, "id", "operation_id")
  check.argument(fn, "function", "fn")
  local holder, call = begin(self, options)
  local is_repeat = holder:remembers(operation_id)
  if is_repeat and not tables.find(holder.operations, operation_id) then
    return true
  elseif not is_repeat and (holder.ended or holder.leaving) then
    return holder:refusal()
  elseif not is_repeat then
    local outcome = tables.pack(tables.finally(nil, holder:try(fn, self.state)))
    if outcome[1] ~= true then
      return tables.spread(outcome)
    end
    table.insert(holder.operations, operation_id)
  end

  local failure = duties.save(call, holder)
  if not failure or not tables.find(holder.operations, operation_id) then
    return true
  end
  holder.holdings:wake(holder)
  return failures.unknown(failure)
end

---Saves the state and sends the message to an entity of the same type: both or neither. Change the
---state, and call it without yielding between. After `too_large`, put the gift back before yielding.
---@param entity_id string
---@param message any
---@param options? tributary.CallOptions
---@return true? sent, string? message, tributary.Failure? failure
function Lease:send(entity_id, message, options)
  local holder, call = begin(self, options)
  local target, _, failure = holder.state_type:entity(entity_id)
  local letter
  if target then
    letter, _, failure = mail.letter(message)
  end
  if not letter then
    return failures.pass(failure)
  end
  local results = tables.pack(transactions.run(call, { holder }, target, letter))
  holder.holdings:nudge(entity_id)
  return tables.spread(results)
end

---@param holder tributary.Holder
---@param entity_id string
---@param state any
---@return tributary.Lease
return function(holder, entity_id, state)
  return setmetatable({ entity_id = entity_id, state = state, _holder = holder }, Lease)
end
