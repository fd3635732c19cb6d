-- A call of host:transact on leases and refs, in any order. An order with an id is placed again at times,
-- by any server.
local player = require("spec.simulation.player")
local world = require("spec.simulation.world")

local UNKNOWN = { code = "outcome_unknown" }

local function new_order(server, id)
  local history, names, likely = server.history, {}, {}
  for _, name in ipairs(history.players) do
    local is_likely = history.is_guild[name] or server:held(name) or world.chance(0.1)
    likely[#likely + 1] = is_likely and name or nil
  end
  for position = 1, math.min(world.pick({ 1, 2, 2, 2, 3, 4 }), #likely) do
    names[position] = table.remove(likely, math.floor(world.fraction() * #likely) + 1)
  end
  local recipients, favourite = {}, world.pick(world.chance(0.5) and names or history.players)
  for position = 1, world.pick({ 0, 0, 0, 1, 2, 3 }) do
    recipients[position] = world.chance(0.7) and favourite or world.pick(history.players)
  end
  return { id = id, names = names, recipients = recipients, has_id = world.chance(0.5), lives = {} }
end

-- Once every participant has been erased, none remembers the id.
local function may_be_forgotten(order, states)
  for _, lives in ipairs(order.lives) do
    local remembers = false
    for position, state in ipairs(states) do
      remembers = remembers or state.born == lives[position]
    end
    if not remembers then
      return true
    end
  end
  return false
end

local function trade(server, order, tx, states)
  local ledger, lives = server.history.ledger, {}
  for position, state in ipairs(states) do
    local gold = (position == 1 and #states or position - 1) - position
    player.note(state, ("%s:traded/%d=%d"):format(order.id, #states, gold), gold)
    local item = table.remove(state.items)
    player.give(states[position % #states + 1], item)
    ledger:moved(order.id, item)
    lives[position] = state.born
  end
  table.insert(order.lives, lives)
  for number, name in ipairs(order.recipients) do
    local id = order.id .. "m" .. number
    player.note(states[1], id .. ":sent", -3)
    local message = { id = id, gold = 3, item = false, must_exist = world.chance(0.2) }
    tx:send(server.players:ref(name), message, { must_exist = message.must_exist })
  end
end

return function(server, id, options)
  local history, participants = server.history, {}
  local order = world.chance(0.25) and history.last_order or new_order(server, id)
  for position, name in ipairs(order.names) do
    participants[position] = world.chance(0.7) and server:held(name) or server.players:ref(name)
  end
  local what = ":traded/" .. #participants
  if order.has_id then
    history.last_order, options.operation_id = order, order.id
    history:heard(order.id, what, nil, nil, UNKNOWN)
  end

  local runs, has_raised = 0, false
  local returned, done, message, failure = pcall(
    server.host.transact,
    server.host,
    participants,
    function(tx, ...)
      runs = runs + 1
      if may_be_forgotten(order, { ... }) then
        return false
      end
      trade(server, order, tx, { ... })
      has_raised = true
      history:maybe_raise()
      has_raised = false
      return not world.chance(0.1)
    end,
    options
  )
  assert(runs <= 1, "a transaction's function ran twice")
  assert(returned or has_raised, done)
  history:heard(order.id, what, returned and done, message, failure or {})
  history.counts.transacts = history.counts.transacts + (returned and done and runs or 0)
end
