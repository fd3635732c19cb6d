-- What the players of a game do, at random.
local player = require("spec.simulation.player")
local transact = require("spec.simulation.transact")
local tributary = require("tributary")
local world = require("spec.simulation.world")

local actions = {}

local UNKNOWN = { code = "outcome_unknown" }

local function options(more)
  more = more or {}
  more.timeout = world.pick({ 0.015, 0.2, 5, 5, 5, 5 })
  return more
end

local function anyone(server)
  local history = server.history
  local id = world.pick(history.players)
  return history.is_guild[id] and world.chance(0.9) and anyone(server) or id
end

-- Up to `count` different leases. It lets another player join if it has too few.
local function leases_of(server, count)
  local chosen = {}
  for _ = 1, 2 do
    local held = {}
    for _, id in ipairs(server.history.players) do
      held[#held + 1] = server:held(id)
    end
    if #held >= count then
      for position = 1, count do
        chosen[position] = table.remove(held, math.floor(world.fraction() * #held) + 1)
      end
      break
    end
    server:acquire(anyone(server))
  end
  return chosen
end

local function change(state, entry, gold)
  player.note(state, entry, gold)
  player.edit(state)
end

function actions.hop(server)
  server:acquire(anyone(server))
end

function actions.quit(server)
  local lease = server:held(anyone(server))
  return lease and server:release(lease, options())
end

function actions.earn(server, id)
  local lease = leases_of(server, 1)[1]
  if lease then
    change(lease.state, id .. ":earned", 1)
    local saved = world.chance(0.5) and lease:save(options())
    server.history:heard(id, ":earned", saved, nil, UNKNOWN)
  end
end

-- An order is repeated, by whoever holds the player then, until it is acknowledged; and at times after.
function actions.buy(server, id)
  local history, lease = server.history, leases_of(server, 1)[1]
  if not lease then
    return
  end
  id = world.chance(0.6) and history.orders[lease.entity_id] or id
  history.orders[lease.entity_id] = id
  history:heard(id, ":bought", nil, nil, UNKNOWN)
  local has_raised = false
  local returned, bought, message, failure = pcall(lease.once, lease, id, function(state)
    change(state, id .. ":bought", -1)
    player.give(state, id .. "@" .. state.born)
    has_raised = true
    history:maybe_raise()
    has_raised = false
  end, options())
  if returned then
    history:heard(id, ":bought", bought, message, failure)
  elseif not has_raised then
    error(bought, 0)
  end
end

function actions.gift(server, id)
  local history, lease = server.history, leases_of(server, 1)[1]
  if lease then
    change(lease.state, id .. ":sent", -3)
    local message = { id = id, gold = 3, item = table.remove(lease.state.items) or false }
    history.ledger:moved(id, message.item)
    local sent, _, failure =
      lease:send(anyone(server), message, options({ must_exist = world.chance(0.3) }))
    history:heard(id, ":sent", sent, nil, failure)
    if failure and (failure.reason == "mailbox" or failure.reason == "recipient") then
      player.put_back(lease.state, id .. ":sent", message)
      player.edit(lease.state)
      history.counts.refusals = history.counts.refusals + 1
    end
  end
end

function actions.trade(server, id)
  local leases = leases_of(server, world.chance(0.2) and 3 or 2)
  for position, lease in ipairs(leases) do
    local gold = (position == 1 and #leases or position - 1) - position
    change(lease.state, ("%s:traded/%d=%d"):format(id, #leases, gold), gold)
    local item = table.remove(lease.state.items)
    player.give(leases[position % #leases + 1].state, item)
    server.history.ledger:moved(id, item)
  end
  if leases[1] then
    server.history:heard(id, ":traded/" .. #leases, server.host:save_together(leases, options()))
  end
end

function actions.transact(server, id)
  leases_of(server, 1)
  transact(server, id, options())
end

local function reward(server, id, recipient, given)
  given.operation_id = id
  server.history:heard(id, ":reward", nil, nil, UNKNOWN)
  server.history:heard(id, ":reward", server.players:send(recipient, { id = id, gold = 1 }, given))
end

function actions.reward(server, id)
  local rewards, recipient = server.history.rewards, anyone(server)
  rewards[recipient] = world.chance(0.5) and rewards[recipient] or id
  reward(server, rewards[recipient], recipient, options())
end

function actions.update(server, id)
  server.history:heard(
    id,
    ":earned",
    server.players:update(anyone(server), function(state)
      player.note(state, id .. ":earned", 1)
      return state
    end, options())
  )
end

function actions.load(server)
  server.players:load(anyone(server), options())
end

function actions.erase(server)
  return world.chance(0.3) and server.players:delete(anyone(server), options())
end

function actions.poll(server)
  local lease = leases_of(server, 1)[1]
  return lease and lease:poll(options())
end

function actions.spoil(server)
  local lease = world.chance(0.4) and leases_of(server, 1)[1]
  if lease then
    player.spoil(lease.state)
    world.after(world.fraction() * 2, function()
      player.mend(lease.state)
    end)
  end
end

-- Slow requests, enough to fill every slot for longer than a newcomer waits.
function actions.crowd(server)
  if #server.tasks < server.slots and world.chance(0.3) then
    for number = 1, server.slots * 12 do
      server:spawn(function()
        server.players:load("slow" .. number, { timeout = 5 })
      end)
    end
  end
end

-- Mail for one player, who joins this server in the middle of it.
function actions.flood(server)
  local history, recipient = server.history, anyone(server)
  if history.floods_left == 0 or server:held(recipient) then
    return
  end
  history.floods_left = history.floods_left - 1
  local gap, is_even = world.pick({ 1 / 30, 1 / 40, 1 / 60 }), world.chance(0.5)
  server:spawn(function()
    local started = world.now
    for number = 1, math.floor(1.5 / gap) do
      server:spawn(function()
        reward(server, history:name("op"), recipient, { timeout = 5 })
      end)
      if number == 10 then
        server:spawn(function()
          server:acquire(recipient, 4)
        end)
      end
      local next_at = started + (number + (is_even and 0 or world.fraction() * 3)) * gap
      tributary.sleep(math.max(next_at - world.now, 0))
    end
  end)
end

local ALWAYS =
  "trade trade trade trade gift gift gift buy buy earn hop quit reward update load erase"
local BY_PLAY =
  { { "hooks", "poll" }, { "unstorable", "spoil" }, { "crowds", "crowd" }, { "floods", "flood" } }

-- The actions of a history with these plays, each as often as it is to be picked.
return function(plays)
  local mix = {}
  for name in ALWAYS:gmatch("%S+") do
    mix[#mix + 1] = actions[name]
  end
  for _, pair in ipairs(BY_PLAY) do
    mix[#mix + 1] = plays[pair[1]] and actions[pair[2]] or nil
  end
  for _ = 1, plays.guilds and 10 or 0 do
    mix[#mix + 1] = actions.transact
  end
  return mix
end
