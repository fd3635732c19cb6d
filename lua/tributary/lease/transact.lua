-- `host:transact`: it gets hold of every participant, runs the user's function, and commits what that did.
local brief_holds = require("tributary.lease.brief_holds")
local check = require("tributary.support.check")
local core = require("tributary.core")
local drafts = require("tributary.lease.drafts")
local endings = require("tributary.lease.endings")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local Game = require("tributary.lease.game")
local new_tx = require("tributary.lease.tx")
local Ref = require("tributary.lease.ref")
local saving = require("tributary.lease.saving")
local tables = require("tributary.support.tables")
local trades = require("tributary.lease.trades")

---@class tributary.Participant
---@field leases tributary.HeldLeases
---@field entity tributary.Entity
---@field holder tributary.Holder? a lease's from the start; a ref's once it is held
---@field is_lease boolean?

---@class tributary.Plan
---@field call tributary.Call
---@field fn function
---@field operation_id string?
---@field given tributary.Participant[] as `fn` gets them
---@field sorted tributary.Participant[] each once, in key order

local MOST_PARTICIPANTS = 50

---@param plan tributary.Plan
---@param holder tributary.Holder
---@return boolean
local function is_repeat(plan, holder)
  return plan.operation_id ~= nil
    and not holder.is_rewound
    and tables.find(drafts.base(holder).header.operations, plan.operation_id) ~= nil
end

---Waits until, at one moment, no holder has a callback at work, an undecided transaction, or this id
---unsaved. One that has not heard from the store for a duration may be lost, so it looks first.
---@param plan tributary.Plan
---@param holders tributary.Holder[]
---@return tributary.Failure?
local function await_calm(plan, holders)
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
      position, failure = 1, holder.game:await_idle(call) or saving.drain(holder, call)
    elseif holder.phase == "holding" and tables.find(holder.operations, plan.operation_id) then
      position, failure = 1, holder:drive(call, "save")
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
    lease.state, failure =
      core.without_yield(state_type.open, state_type, holder.entity.key, stored)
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

---Runs `fn`. Nothing yields from here until the transaction is queued.
---@param plan tributary.Plan
---@param holders tributary.Holder[]
---@return boolean? committed, any refusal
local function apply(plan, holders)
  local games, states, captures = {}, {}, {}
  for position, holder in ipairs(holders) do
    local failure = open_state(holder)
    if failure then
      return nil, failure
    end
    games[position] = holder.game
  end
  for position, participant in ipairs(plan.given) do
    states[position] = participant.holder.game.lease.state
  end
  local tx = new_tx(holders[1].entity.store)
  local function check_result()
    return tx._failure or capture_all(plan, holders, captures)
  end
  local undos, refusal = tables.finally(function()
    tx._is_closed = true
  end, pcall(Game.try, games, check_result, plan.fn, tx, tables.unpack(states)))
  if not undos then
    return undos, refusal
  end

  local changes = { holders = holders, captures = captures, outgoing = tx._outgoing, undos = undos }
  local failure = trades.commit(plan.call:as_upkeep(), changes)
  for _, recipient in ipairs(tx._recipients) do
    Ref.nudge(recipient)
  end
  return not failure or nil, failure
end

---@param plan tributary.Plan
---@return any result as an attempt of `etag_retry.run`
---@return any refusal
local function run_held(plan)
  local holders = {}
  for _, participant in ipairs(plan.sorted) do
    -- A lease goes first, and so commits: it is less easily lost, and stays to drop the mark.
    table.insert(holders, participant.holder.is_brief and #holders + 1 or 1, participant.holder)
  end
  local failure = await_calm(plan, holders)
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
  local own = participant.is_lease and participant.holder or nil
  return brief_holds.with_holder(
    plan.call,
    participant.leases,
    participant.entity,
    own,
    hold_the_rest
  )
end

---@param is_own fun(leases: tributary.HeldLeases): boolean
---@param list (tributary.Lease|tributary.Ref)[]
---@return tributary.Plan? plan, tributary.Failure? failure
local function list_participants(is_own, list)
  check.list(list, "any", "participants")
  if not list[1] or #list > MOST_PARTICIPANTS then
    check.misuse("a transaction has 1 to %d participants, not %d", MOST_PARTICIPANTS, #list)
  end
  local given, sorted, by_name, refusal = {}, {}, {}, nil
  for position, value in ipairs(list) do
    local ref = Ref.of(value, ("participants[%d]"):format(position))
    refusal = refusal or ref._leases.bids.refusal
    if not refusal and not is_own(ref._leases) then
      check.misuse("participants[%d] belongs to another host", position)
    end
    local entity, failure = ref._leases.state_type:entity(ref.entity_id)
    if entity then
      local participant = by_name[entity:name()] or { leases = ref._leases, entity = entity }
      if ref ~= value and (not participant.holder or participant.holder.phase == "holding") then
        participant.holder, participant.is_lease = value._holder, true
      end
      given[position], by_name[entity:name()] = participant, participant
    end
    refusal = refusal or failure
  end
  for position, name in ipairs(tables.sorted_keys(by_name)) do
    sorted[position] = by_name[name]
  end
  return not refusal and { given = given, sorted = sorted } or nil, refusal
end

---@param call tributary.Call
---@param is_own fun(leases: tributary.HeldLeases): boolean whether they are the asked host's
---@param participants (tributary.Lease|tributary.Ref)[]
---@param fn function
---@param operation_id string?
---@return boolean? committed false if `fn` declined
---@return any refusal a failure, or its words for declining
return function(call, is_own, participants, fn, operation_id)
  local plan, failure = list_participants(is_own, participants)
  if not plan or call.refusal then
    return nil, failure or call.refusal
  end
  plan.call, plan.fn, plan.operation_id = call, fn, operation_id
  for _, participant in ipairs(plan.sorted) do
    local holder = participant.holder
    failure = failure or holder and holder.game:await_idle(call)
    if holder and is_repeat(plan, holder) then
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
