-- A game server, which acts at random. Each change is also written in its player's journal.
local tributary = require("tributary")
local world = require("spec.simulation.world")

local game = { TYPE = "GAME.WORLD.PLAYER.V1", STARTING_GOLD = 100 }

local function rename_gold(player)
  player.coins, player.gold = player.gold, nil
  return player
end

local function note(player, entry, gold)
  local purse = player.coins and "coins" or "gold"
  player[purse] = player[purse] + gold
  table.insert(player.journal, entry)
end

local function put_back(player, entry, gift)
  local purse = player.coins and "coins" or "gold"
  player[purse], player.items[#player.items + 1] = player[purse] + gift.gold, gift.item or nil
  for position = #player.journal, 1, -1 do
    if player.journal[position] == entry then
      table.remove(player.journal, position)
    end
  end
end

local function options(more)
  more = more or {}
  more.timeout = world.pick({ 0.015, 0.2, 5, 5, 5, 5 })
  return more
end

function game.take_message(lease, message)
  note(lease.state, message.id .. (message.item ~= nil and ":got" or ":reward"), message.gold)
  lease.state.items[#lease.state.items + 1] = message.item or nil
end

local Server = {}
Server.__index = Server

function game.start(history, version)
  local host = tributary
    .silo_builder()
    :use_mississippi(function(runtime)
      runtime:configure_silo(function(staged)
        staged.services:add_singleton("snapshot_storage_provider", history.store:provider())
        staged.services:add_singleton("logger", history.logger)
      end)
      runtime:add_snapshot_type({
        name = game.TYPE,
        history = false,
        leases = { duration = 1, autosave = 0.7 },
        operation_ids = 1000,
        migrations = { version == 2 and rename_gold or nil },
        default = function()
          local player = {
            born = history:name("life"),
            gold = game.STARTING_GOLD,
            items = tributary.json.array(),
            journal = tributary.json.array(),
          }
          return version == 2 and rename_gold(player) or player
        end,
      })
    end)
    :build()
  assert(host:start())
  local server = setmetatable({
    history = history,
    host = host,
    players = host:states(game.TYPE),
    loop = tributary.loop({ logger = history.logger }),
    skew = history.store.faults > 0 and world.pick({ 0, 0, 3600, -3600 }) or 0,
  }, Server)
  table.insert(world.servers, server)
  return server
end

function Server:crash()
  for position, server in ipairs(world.servers) do
    if server == self then
      table.remove(world.servers, position)
    end
  end
end

function Server:acquire(id)
  local lease, message = self.players:acquire(
    id,
    { on_message = game.take_message, timeout = world.pick({ 0.5, 4, 4, 4 }) }
  )
  if lease then
    self.history.tenures = self.history.tenures + 1
    lease.state.tenure = self.history.tenures
  end
  return lease, message
end

-- Up to `count` different leases. It lets another player join if it has too few.
function Server:leases(count)
  local chosen = {}
  for _ = 1, 2 do
    local held = {}
    for _, id in ipairs(self.history.players) do
      held[#held + 1] = self.players:held(id)
    end
    if #held >= count then
      for position = 1, count do
        chosen[position] = table.remove(held, math.floor(world.fraction() * #held) + 1)
      end
      break
    end
    self:acquire(world.pick(self.history.players))
  end
  return chosen
end

local actions = {}

function actions.hop(server)
  server:acquire(world.pick(server.history.players))
end

function actions.quit(server)
  local lease = server.players:held(world.pick(server.history.players))
  return lease and lease:release(options())
end

function actions.earn(server, id)
  local lease = server:leases(1)[1]
  if lease then
    note(lease.state, id .. ":earned", 1)
    local saved = world.chance(0.5) and lease:save(options())
    server.history:heard(id, ":earned", saved, nil, { code = "outcome_unknown" })
  end
end

-- An order is repeated, by whoever holds the player then, until it is acknowledged; and at times after.
function actions.buy(server, id)
  local history, lease = server.history, server:leases(1)[1]
  if lease then
    id = world.chance(0.6) and history.orders[lease.entity_id] or id
    history.orders[lease.entity_id] = id
    history:heard(id, ":bought", nil, nil, { code = "outcome_unknown" })
    history:heard(
      id,
      ":bought",
      lease:once(id, function(player)
        note(player, id .. ":bought", -1)
        table.insert(player.items, id .. "@" .. player.born)
      end, options())
    )
  end
end

function actions.gift(server, id)
  local lease = server:leases(1)[1]
  if lease then
    note(lease.state, id .. ":sent", -3)
    local message = { id = id, gold = 3, item = table.remove(lease.state.items) or false }
    local sent, _, failure = lease:send(world.pick(server.history.players), message, options())
    server.history:heard(id, ":sent", sent, nil, failure)
    if failure and failure.reason == "mailbox" then
      put_back(lease.state, id .. ":sent", message)
      server.history.counts.refusals = server.history.counts.refusals + 1
    end
  end
end

function actions.trade(server, id)
  local leases = server:leases(world.chance(0.2) and 3 or 2)
  for position, lease in ipairs(leases) do
    local next_player = leases[position % #leases + 1].state
    note(lease.state, ("%s:traded/%d"):format(id, #leases), -position)
    next_player[next_player.coins and "coins" or "gold"] = (next_player.coins or next_player.gold)
      + position
    local item = table.remove(lease.state.items)
    next_player.items[#next_player.items + 1] = item
  end
  if leases[1] then
    server.history:heard(id, ":traded/" .. #leases, server.host:save_together(leases, options()))
  end
end

function actions.reward(server, id)
  local history, player = server.history, world.pick(server.history.players)
  id = world.chance(0.5) and history.rewards[player] or id
  history.rewards[player] = id
  history:heard(id, ":reward", nil, nil, { code = "outcome_unknown" })
  history:heard(
    id,
    ":reward",
    server.players:send(player, { id = id, gold = 1 }, options({ operation_id = id }))
  )
end

function actions.update(server, id)
  server.history:heard(
    id,
    ":earned",
    server.players:update(world.pick(server.history.players), function(player)
      note(player, id .. ":earned", 1)
      return player
    end, options())
  )
end

function actions.load(server)
  server.players:load(world.pick(server.history.players), options())
end

function actions.erase(server)
  return world.chance(0.3) and server.players:delete(world.pick(server.history.players), options())
end

local MIX = {}
for name in
  ("trade trade trade trade gift gift gift buy buy earn hop quit reward update load erase"):gmatch(
    "%S+"
  )
do
  MIX[#MIX + 1] = actions[name]
end

function Server:play()
  local history = self.history
  while history.left > 0 do
    history.left = history.left - 1
    world.pick(MIX)(self, history:name("op"))
    tributary.sleep(world.fraction() * 0.05)
  end
end

return game
