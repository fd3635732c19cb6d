-- `host:transact`: it gets hold of every participant, runs the user's function, and commits what that did.
local brief_holds = require("tributary.lease.brief_holds")
local check = require("tributary.support.check")
local commit = require("tributary.lease.transaction.commit")
local current = require("tributary.driver.current")
local drafts = require("tributary.lease.drafts")
local endings = require("tributary.lease.endings")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local Game = require("tributary.lease.game")
local list_participants = require("tributary.lease.transaction.participants")
local new_tx = require("tributary.lease.transaction.tx")
local saving = require("tributary.lease.saving")
local tables = require("tributary.support.tables")
local yields = require("tributary.driver.yields")

---@class tributary.Plan: tributary.Participants
---@field call tributary.Call
---@field fn function
---@field operation_id string?

---@param plan tributary.Plan
---@param holder tributary.Holder
---@return boolean
local function is_repeat(plan, holder)
  return plan.operation_id ~= nil
    and not holder.is_rewound
    and tables.find(drafts.base(holder).header.operations, plan.operation_id) ~= nil
end

---A holder is ready if no callback is changing its state, its transactions are decided, and it does not
---have this id unsaved. This waits until all are ready at one moment. One that has not heard from the store
---for a duration may be lost, so it polls first.
---@param plan tributary.Plan
---@param holders tributary.Holder[]
---@return tributary.Failure?
local function await_ready(plan, holders)
  local call, position = plan.call:as_upkeep(), 1
  for _, holder in ipairs(holders) do
    local failure = not holder:has_heard_lately() and holder:drive(call, "poll")
    if failure and holder.phase == "holding" and not holder:has_heard_lately() then
      return failure
    end
  end
  while holders[position] do
    local holder, failure = holders[position], nil
    if holder.game.busy_in or holder.queue[1] then
      failure = holder.game:await_idle(call) or saving.drain(holder, call)
      position = 1
    elseif holder.phase == "holding" and tables.find(holder.operations, plan.operation_id) then
      failure = holder:drive(call, "save")
      position = 1
    else
      position = position + 1
    end
    if failure then
      return failure
    end
  end
end

---A brief holder opens its state anew for each transaction, so a table that the game has kept from an
---earlier one means nothing.
---@param holder tributary.Holder
---@return tributary.Failure?
local function open_state(holder)
  local lease, failure = holder.game.lease, nil
  if holder.is_brief then
    local state_type, stored = holder.owner.state_type, drafts.base(holder).state
    lease.state, failure = yields.forbid(state_type.open, state_type, holder.entity.key, stored)
  else
    holder.game:before_save("save")
  end
  if lease.state == nil and not failure then
    local text = holder.entity:name() .. " has no state, and its type no default"
    return failures.new("not_found", text, { reason = "participant" })
  end
  return failure
end

---@param plan tributary.Plan
---@param holders tributary.Holder[]
---@param captures table<tributary.Holder, tributary.Capture> it is filled
---@return tributary.Failure?
local function capture_all(plan, holders, captures)
  for _, holder in ipairs(holders) do
    local capture, failure = holder:capture_with("operations", plan.operation_id)
    if not capture or not capture.state then
      return failure or failures.new("argument", "lease.state is nil")
    end
    captures[holder] = capture
  end
end

---@param plan tributary.Plan
---@param tx tributary.Tx
---@param close function the tx's
---@return any value, any message, any failure as `fn` returned them
local function call_function(plan, tx, close)
  local states, outer = {}, current.transacting
  for position, participant in ipairs(plan.given) do
    states[position] = participant.holder.game.lease.state
  end
  current.transacting = coroutine.running() or true
  local returned, value, message, failure = pcall(plan.fn, tx, tables.unpack(states))
  current.transacting = outer
  close()
  if returned and type(value) == "table" and not tables.find(states, value) then
    check.misuse_by(
      plan.fn,
      "a transaction's function returned a table, which is not stored: change the states in place"
    )
  end
  return tables.finally(nil, returned, value, message, failure)
end

---Runs `fn`. Nothing yields from here until the transaction is queued.
---@param plan tributary.Plan
---@param holders tributary.Holder[]
---@return boolean? committed, any refusal
local function apply(plan, holders)
  local games, captures = {}, {}
  for position, holder in ipairs(holders) do
    local failure = open_state(holder)
    if failure then
      return nil, failure
    end
    games[position] = holder.game
  end
  local tx, close = new_tx(holders[1].entity.store)
  local function check_result()
    return select(2, close()) or capture_all(plan, holders, captures)
  end
  local undos, refusal = Game.try(games, check_result, call_function, plan, tx, close)
  if not undos then
    return undos, refusal
  end
  for _, game in ipairs(games) do
    Game.call_back_among(games, game, "after_change")
  end
  local changes = { holders = holders, captures = captures, outgoing = close(), undos = undos }
  local failure = commit(plan.call:as_upkeep(), changes)
  return not failure or nil, failure
end

---@param plan tributary.Plan
---@return any result as an attempt of `etag_retry.run`
---@return any refusal
local function run_held(plan)
  local holders = {}
  for _, participant in ipairs(plan.sorted) do
    -- The first holder writes the commit. A lease is harder to lose, and is still there to drop the mark.
    table.insert(holders, participant.holder.is_brief and #holders + 1 or 1, participant.holder)
  end
  local failure = await_ready(plan, holders)
  for _, holder in ipairs(holders) do
    if is_repeat(plan, holder) then
      return true
    end
  end
  if failure then
    return nil, failures.not_applied(failure)
  end
  for _, participant in ipairs(plan.sorted) do
    local holder = participant.holder --[[@as tributary.Holder]]
    if holder.phase ~= "holding" and participant.is_lease then
      return nil, endings.refusal(holder)
    elseif holder.phase ~= "holding" then
      return etag_retry.written(nil, endings.refusal(holder)) -- a ref can be taken again
    end
  end
  return apply(plan, holders)
end

---Every host takes its participants in key order, so none waits for one that waits for it.
---@param plan tributary.Plan
---@param position integer
---@return any result, any refusal
local function hold_from(plan, position)
  local participant = plan.sorted[position]
  if not participant then
    return run_held(plan)
  end
  local function hold_the_rest(holder)
    participant.holder = holder
    if is_repeat(plan, holder) then
      return true
    end
    return hold_from(plan, position + 1)
  end
  local leases, entity = participant.leases, participant.entity
  if participant.is_lease then
    return leases.turns:run(entity.key.stream.entity_id, plan.call, function()
      return hold_the_rest(participant.holder)
    end)
  end
  return brief_holds.with_holder(plan.call, leases, entity, hold_the_rest)
end

---@param call tributary.Call
---@param host tributary.HostLeases
---@param list (tributary.Lease|tributary.Ref)[]
---@param fn function
---@param operation_id string?
---@return boolean? committed false if `fn` declined
---@return any refusal a failure, or its words for declining
return function(call, host, list, fn, operation_id)
  local participants, failure = list_participants(host, list)
  if not participants or call.refusal then
    return nil, failure or call.refusal
  end
  local plan = tables.merge(participants, { call = call, fn = fn, operation_id = operation_id })
  for _, participant in ipairs(plan.sorted) do
    local holder = participant.holder or participant.leases:holder_of(participant.entity)
    failure = failure or holder and holder.game:await_idle(call)
    if holder and is_repeat(plan, holder) then -- even if another participant cannot be had now
      return true
    end
  end
  if failure then
    return nil, failure
  end
  plan.sorted[1].entity:require_driver(call)
  return etag_retry.run(call, math.huge, function()
    return hold_from(plan, 1)
  end)
end
