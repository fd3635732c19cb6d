-- For nginx: a service whose requests are killed or aborted at a random moment of a random call.
local tributary = require("tributary")

local ngx = package.loaded.ngx
local IDS, START = { "a", "b", "c", "d" }, 1000
local TOTAL = #IDS * START

local function new_player()
  return { gold = START }
end

local PLAYER = {
  name = "GAME.WORLD.PLAYER.V1",
  history = false,
  leases = { duration = 600, autosave = 0.05 },
  default = new_player,
}
local COUNTER = { name = "GAME.WORLD.COUNTER.V1", history = false, default = new_player }

local doomed = {}
local host, players, counters
local orders, counted, ended_early = 0, 0, 0

local function take_gift(lease, gold)
  lease.state.gold = lease.state.gold + gold
end

local function any_id()
  return IDS[math.random(#IDS)]
end

local function any_lease()
  local id = any_id()
  return players:held(id) or players:acquire(id, { on_message = take_gift, timeout = 1 })
end

local CALLS = {
  function(lease)
    local other = players:held(any_id()) or lease
    lease.state.gold = lease.state.gold - 3
    other.state.gold = other.state.gold + 3
    host:save_together({ lease, other })
  end,
  function(lease)
    lease.state.gold = lease.state.gold - 5
    lease:send(any_id(), 5)
  end,
  function(lease)
    orders = orders + 1
    lease:once("order-" .. orders, function(player)
      player.orders = (player.orders or 0) + 1
    end)
  end,
  function(lease)
    lease:release()
  end,
  function()
    local record = counters:update("c", function(counter)
      return { gold = counter.gold + 1 }
    end, { cancel = tributary.cancellation() })
    counted = counted + (record and 1 or 0)
  end,
  function()
    assert(players:load_many(IDS))
  end,
}

local function play()
  local lease = any_lease()
  if lease then
    CALLS[math.random(#CALLS)](lease)
  end
end

function doomed.open(connection_string)
  local options = { types = { PLAYER, COUNTER }, connection_string = connection_string }
  host = assert(tributary.open("cosmos:db/saves", options))
  players, counters = host:states(PLAYER.name), host:states(COUNTER.name)
end

-- `ngx.exit` in another thread ends the first as a client's abort does.
function doomed.serve()
  local seconds = math.random(30) / 1000
  if math.random(2) == 1 then
    local thread = ngx.thread.spawn(play)
    if math.random(10) > 1 then
      ngx.sleep(seconds)
    end
    ended_early = ended_early + (ngx.thread.kill(thread) and 1 or 0)
    return
  end
  local executioner = ngx.thread.spawn(function()
    ngx.sleep(seconds)
    ended_early = ended_early + 1
    ngx.exit(ngx.HTTP_OK)
  end)
  play()
  ngx.thread.kill(executioner)
end

local function stored_gold()
  local gold = 0
  for _, id in ipairs(IDS) do
    assert(players:send(id, 0)) -- so that its holder looks in the mailbox
    if not players:held(id) then
      assert(players:acquire(id, { on_message = take_gift, timeout = 20 }))
    end
    gold = gold + assert(players:load(id)).state.gold
  end
  return gold
end

-- Waits for the gifts that are in the mail, and stops the host.
function doomed.audit()
  local deadline, gold = tributary.now() + 20
  repeat
    ngx.sleep(0.1)
    gold = stored_gold()
  until gold == TOTAL or tributary.now() > deadline
  local uncounted = assert(counters:load("c")).state.gold - START - counted
  assert(host:stop())
  return { missing_gold = TOTAL - gold, uncounted = uncounted, ended_early = ended_early }
end

return doomed
