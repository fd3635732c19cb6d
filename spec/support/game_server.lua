-- lua spec/support/game_server.lua STORE DURATION hold|trade [SEED]
-- A real server process. It ends by itself after a few minutes.
--   hold    acquires "p", earns gold in every frame, and prints what becomes of that
--   trade   trades and sends gifts among six players, taking them from other servers at times
local tributary = require("tributary")

local store, duration, role, seed = ...
local PLAYER = {
  name = "GAME.WORLD.PLAYER.V1",
  history = false,
  leases = { duration = tonumber(duration), autosave = role == "hold" and 3600 or 0.2 },
}

function PLAYER.default()
  return { gold = 100, trades = 0 }
end

local host =
  assert(tributary.open(store, { types = { PLAYER }, logger = tributary.logger(function() end) }))
local players, loop, roles = host:states(PLAYER.name), tributary.loop(), {}
io.stdout:setvbuf("line")

function roles.hold()
  local ending
  local lease = assert(players:acquire("p", {
    on_lost = function(_, reason)
      ending = reason
    end,
  }))
  assert(lease:save())
  print("acquired " .. lease.state.gold)
  while not ending do
    lease.state.gold = lease.state.gold + (lease:is_held() and 1 or 0)
    tributary.sleep(0.005)
  end
  print(("%s %d %s"):format(ending, lease.state.gold, lease:save() or "unsaved"))
end

local function take_gift(lease, gold)
  lease.state.gold = lease.state.gold + gold
end

function roles.trade()
  local random = require("spec.support.random")(tonumber(seed))
  local function any_player()
    local id = "p" .. random(6)
    return players:held(id)
      or random(4) == 1 and players:acquire(id, { on_message = take_gift, timeout = 2 })
  end
  while true do
    local a, b, gold = any_player(), any_player(), random(9)
    if a and b and a ~= b then
      a.state.gold, a.state.trades = a.state.gold - gold, a.state.trades + 1
      if random(3) == 1 then
        a:send("p" .. random(6), gold)
      else
        b.state.gold = b.state.gold + gold
        host:save_together({ a, b })
      end
    end
    tributary.sleep(0.002)
  end
end

loop:spawn(roles[role]):wait({ timeout = 300 })
