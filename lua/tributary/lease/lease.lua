-- A held entity as its game sees it.
local agenda = require("tributary.lease.agenda")
local bind = require("tributary.support.bind")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local drafts = require("tributary.lease.drafts")
local endings = require("tributary.lease.endings")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local leaving = require("tributary.lease.leaving")
local Ref = require("tributary.lease.ref")
local saving = require("tributary.lease.saving")
local tables = require("tributary.support.tables")
local trades = require("tributary.lease.transaction.trades")

---@class tributary.Lease
---@field entity_id string
---@field state any
---@field _holder tributary.Holder
local Lease = { __name = "tributary.lease" }
Lease.__index = Lease

local SEND_OPTIONS = Call.options({ must_exist = "boolean" })

---A holder writes one thing at a time, so a call of its own that waited behind a loop's other calls
---would keep its upkeep waiting too.
---@param options tributary.CallOptions?
---@param kinds table<string, string>?
---@return tributary.Call
local function begin(options, kinds)
  local call = Call.begin(options, kinds)
  call.upkeep = true
  return call
end

---@param holder tributary.Holder
---@param call tributary.Call
---@return tributary.Failure?
local function await_turn(holder, call)
  return call.refusal or holder.game:await_idle(call)
end

---For a call that changes the state: an abort of `transact` would undo that too.
---@param holder tributary.Holder
---@param call tributary.Call
---@return tributary.Failure?
local function await_turn_to_change(holder, call)
  local failure = await_turn(holder, call)
  while not failure and agenda.is_provisional(holder) do
    failure = failures.not_applied(holder.queue[1]:finish(call)) or await_turn(holder, call)
  end
  return failure
end

---@param holder tributary.Holder
---@param call tributary.Call
---@param capture? tributary.Capture of the state as it is now
---@return tributary.Failure?
local function save(holder, call, capture)
  local wanted = saving.first_that_serves(holder, capture)
  local failure = holder:drive(call, "save", capture)
  if holder.stored_capture >= wanted then
    return nil
  end
  failure = failure or endings.refusal(holder)
  return holder:may_have_written() and failures.unknown(failure) or failure
end

---False once the lease is ending, and while the store has been silent for a duration.
---@return boolean
function Lease:is_held()
  return self._holder.phase == "holding" and self._holder:has_heard_lately()
end

---Says that the state has changed. With the lease option `touch`, autosave looks at no other lease.
function Lease:touch()
  local holder = self._holder
  if holder.needs_touch and not holder.is_touched then
    holder:tell({ name = "touch" })
    holder:wake()
  end
end

---In a script nothing else looks after the lease, so there it also does a round of upkeep.
---@param options? tributary.CallOptions
---@return true? saved, string? message, tributary.Failure? failure
function Lease:save(options)
  local holder, call = self._holder, begin(options)
  local view = holder.view
  local failure = await_turn(holder, call) or save(holder, call)
  if failure or holder.upkeep:is_running() or holder.phase ~= "holding" then
    return failures.result(true, failure)
  elseif holder.view ~= view then
    holder:drive(call, "catch_up") -- the state is saved, and the rest can wait
    return true
  end
  failure = holder:drive(call, "poll") -- nothing was written, so only a read can show a loss
  if holder.heard_at < call.started then
    return failures.pass(failure or endings.refusal(holder))
  end
  return true
end

---@param holder tributary.Holder
---@param call tributary.Call
---@return true? polled, tributary.Failure? failure
local function poll(holder, call)
  holder:recall_messages("put_off")
  holder:recall_messages("held_back")
  local failure = holder:drive(call, "poll")
  if not failure and agenda.next_message(holder) then -- a stale read held them back
    failure = call:is_over() and call:ending("while it delivered messages")
      or holder:drive(call, "catch_up")
  end
  return true, failure
end

---Reads the record now, offers refused messages again, and saves what the waiting ones did.
---@param options? tributary.CallOptions
---@return true? polled, string? message, tributary.Failure? failure
function Lease:poll(options)
  local holder, call = self._holder, begin(options)
  local failure = await_turn_to_change(holder, call)
  if not failure and holder.phase ~= "ended" then
    holder.entity:require_driver(call)
    failure = select(2, holder.owner.polling:run(holder, call, bind(poll, holder, call)))
  end
  return failures.result(true, holder.phase == "ended" and endings.refusal(holder) or failure)
end

---Saves, and lets go. After a transient failure the library keeps trying.
---@param options? tributary.CallOptions
---@return true? released, string? message, tributary.Failure? failure
function Lease:release(options)
  local holder, call = self._holder, begin(options)
  return failures.result(true, await_turn(holder, call) or leaving.release(holder, call))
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
  local holder, call = self._holder, begin(options)
  local failure, capture = await_turn_to_change(holder, call), nil
  if failure then
    return failures.pass(failure)
  elseif not tables.find(holder.operations, operation_id) then
    if
      not holder.is_rewound and tables.find(drafts.base(holder).header.operations, operation_id)
    then
      return true
    elseif holder.phase ~= "holding" then
      return failures.pass(endings.refusal(holder))
    end
    holder.entity:require_driver(call)
    local applied, refusal, checked = holder:apply("operations", operation_id, function()
      return fn(self.state) -- read only now, since `before_save` may have replaced it
    end)
    if not applied then
      return etag_retry.result(applied, refusal)
    end
    -- `before_save` can still change the state, and so can a game whose queued gift is refused.
    capture = not holder.game.callbacks.before_save and not holder.queue[1] and checked or nil
  end

  failure = save(holder, call, capture)
  return failures.result(
    true,
    failure and tables.find(holder.operations, operation_id) and failures.unknown(failure)
  )
end

---Saves the state and sends the message: both or neither. Change the state, and call it without yielding
---between. After `too_large` or `not_found`, put the gift back before yielding.
---@param recipient string|tributary.Ref|tributary.Lease an id names an entity of the same type
---@param message any
---@param options? { must_exist?: boolean }|tributary.CallOptions
---@return true? sent, string? message, tributary.Failure? failure
function Lease:send(recipient, message, options)
  local holder, call = self._holder, begin(options, SEND_OPTIONS)
  local ref = type(recipient) == "table" and Ref.of(recipient, "the recipient")
    or Ref.new(holder.owner, recipient --[[@as string]])
  holder.game:require_idle()
  local outgoing, failure = Ref.outgoing(ref, holder.entity.store, message, options)
  return failures.result(
    true,
    call.refusal or failure or trades.run(call, { holder }, { outgoing })
  )
end

---@param holder tributary.Holder
---@param entity_id string
---@return tributary.Lease
return function(holder, entity_id)
  return setmetatable({ entity_id = entity_id, _holder = holder }, Lease)
end
