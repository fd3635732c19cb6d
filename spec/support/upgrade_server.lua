-- lua spec/support/upgrade_server.lua STORE ROLE [ARGUMENT]...
-- A server process that runs on the working tree and on aaec529 alike, so it uses only what both
-- have, and no other file of the specs. It ends by itself within a minute.
local tributary = require("tributary")

local NAME, LIFETIME = "GAME.WORLD.PLAYER.V1", 60
local store, role = ...
local roles = {}
io.stdout:setvbuf("line")

local function player_type(duration, migrations)
  return {
    name = NAME,
    history = false,
    leases = { duration = duration, autosave = 3600 },
    migrations = migrations,
    default = function()
      return { gold = 100 }
    end,
  }
end

local function open(migrations)
  local logger = tributary.logger(print, "error")
  local types = { player_type(3, migrations) }
  return assert(tributary.open(store, { types = types, logger = logger })):states(NAME)
end

local function take_gift(lease, gold)
  lease.state.gold = lease.state.gold + gold
end

local function join(players, id)
  return assert(players:acquire(id, { on_message = take_gift }))
end

-- Prints the files that the library comes from.
function roles.locate()
  print(package.searchpath("tributary", package.path)) -- luacheck: ignore 143
  print(package.searchpath("tributary.core", package.cpath)) -- luacheck: ignore 143
end

-- Is paid 10 for a receipt, earns 1 that only a handover saves, and plays until the lease ends.
function roles.hold(id)
  local ending
  local lease = assert(open():acquire(id, {
    on_message = function(held, gold)
      take_gift(held, gold)
      print("received " .. gold)
    end,
    on_lost = function(_, reason, failure)
      ending = failure and reason .. ": " .. failure.message or reason
    end,
  }))
  assert(lease:once("receipt", function(player)
    player.gold = player.gold + 10
  end))
  lease.state.gold = lease.state.gold + 1
  print("holds " .. lease.state.gold)
  while not ending do
    tributary.sleep(0.01)
  end
  print(ending .. " " .. lease.state.gold)
end

function roles.send(id, gold, operation_id)
  assert(open():send(id, tonumber(gold), { operation_id = operation_id }))
end

-- Prints what `load` shows of each player.
function roles.look(...)
  local players = open()
  for _, id in ipairs({ ... }) do
    print(id .. " " .. assert(players:load(id)).state.gold)
  end
end

-- Acquires each in turn, takes in the mail, and lets go.
function roles.visit(...)
  local players = open()
  for _, id in ipairs({ ... }) do
    local lease = join(players, id)
    assert(lease:save())
    assert(lease:release())
    print(id .. " " .. lease.state.gold)
  end
end

-- A host on the real store, which calls `after_write(entity_id)` once each write has landed. That
-- finds an exact moment in a transaction on SQLite too, where no gateway can hold a request.
local function watched_host(after_write)
  local real = assert(tributary.open(store)).services:get("snapshot_storage_provider")
  local provider = { format = real.format, supports_conditions = true }
  for _, name in ipairs({ "read", "latest", "delete", "delete_all", "prune" }) do
    provider[name] = function(_, ...)
      return real[name](real, ...)
    end
  end
  function provider.write(_, key, ...)
    local etag, message, failure = real:write(key, ...)
    if etag then
      after_write(key.stream.entity_id)
    end
    return etag, message, failure
  end
  local silo = tributary.silo_builder()
  silo:use_mississippi(function(runtime)
    silo.services:add_singleton("snapshot_storage_provider", provider)
    runtime:add_snapshot_type(player_type(0.2)) -- the next server waits this long
  end)
  local host = silo:build()
  assert(host:start())
  return host
end

-- Of the 30 that reach "taker", 20 go as messages. The giver also mails 7 to itself, and a "witness"
-- gets 1 and 2.
local function pay_in_many_ways(host, lease)
  local players = host:states(NAME)
  return host:transact({ lease, players:ref("taker") }, function(tx, giver, taker)
    giver.gold, taker.gold = giver.gold - 37, taker.gold + 10
    for _, sent in ipairs({
      { "taker", 5 },
      { "taker", 15 },
      { "giver", 7 },
      { "witness", 1 },
      { "witness", 2 },
    }) do
      tx:send(players:ref(sent[1]), sent[2])
    end
  end)
end

-- Moves 30 from "giver" to "taker" by a "trade", a "gift" or, on this code alone, "transact". It stands still after the "prepare"
-- or the "commit", to be killed.
function roles.abandon(way, step)
  local last_written, writes_to_skip = nil, 0
  local host = watched_host(function(id)
    writes_to_skip = writes_to_skip - (id == last_written and 1 or 0)
    if writes_to_skip < 0 then
      print("stopped")
      tributary.sleep(LIFETIME, { blocking = true })
      os.exit(1)
    end
  end)
  local giver, taker = join(host:states(NAME), "giver"), join(host:states(NAME), "taker")
  assert(giver:save())
  assert(taker:save())
  last_written = step == "prepare" and "taker" or "giver"
  if way == "transact" then
    writes_to_skip = step == "prepare" and 2 or 0 -- the release, and the hold
    assert(taker:release())
    return print(pay_in_many_ways(host, giver))
  end
  giver.state.gold = giver.state.gold - 30
  if way == "trade" then
    taker.state.gold = taker.state.gold + 30
    print(host:save_together({ giver, taker }))
  else
    print(giver:send("taker", 30))
  end
end

-- Earns 1 under two migrations, of which the second is "plain" or "compatible". Neither can run
-- twice unseen.
function roles.migrate(id, form)
  local function double(player)
    player.gold = player.gold * 2
  end
  local function add_bonus(player)
    player.bonus = (player.bonus or 0) + 5
  end
  local second = form == "compatible" and { add_bonus, compatible = true } or add_bonus
  local lease = join(open({ double, second }), id)
  lease.state.gold = lease.state.gold + 1
  assert(lease:release())
  print(("%d and %d"):format(lease.state.gold, lease.state.bonus))
end

-- Only a holder has a loop. Elsewhere no background write may come between the steps.
if role == "hold" then
  tributary.loop():spawn(roles.hold, select(3, ...)):wait({ timeout = LIFETIME })
else
  roles[role](select(3, ...))
end
