-- A purchase, a gift to a player who is offline, and a trade. No crash or lost reply can duplicate
-- any of them. examples/run --local-cosmos examples/market.lua
local tributary = require("tributary")

local STORE = os.getenv("TRIBUTARY_CONNECTION_STRING") and "cosmos:tributary-examples/snapshots"
  or "sqlite::memory:"
local PLAYER = { name = "GAME.WORLD.TRADER.V1", history = false, leases = true }

function PLAYER.default()
  return { gold = 100, swords = 0 }
end

local host = assert(tributary.open(STORE, { types = { PLAYER } }))
local players = host:states(PLAYER.name)
assert(players:delete("ada") and players:delete("bo")) -- from an earlier run

local function show(step, ...)
  local parts = {}
  for position, lease in ipairs({ ... }) do
    parts[position] = ("%s has %d gold and %d swords"):format(
      lease.entity_id,
      lease.state.gold,
      lease.state.swords
    )
  end
  print(("%-7s %s"):format(step .. ":", table.concat(parts, ", ")))
end

-- The shop's server may deliver an order twice. Its id makes that harmless.
local ada = assert(players:acquire("ada"))
for _ = 1, 2 do
  assert(ada:once("order-1001", function(player)
    if player.gold < 60 then
      return false, "too poor"
    end
    player.gold, player.swords = player.gold - 60, player.swords + 2
  end))
end
show("bought", ada)

ada.state.swords = ada.state.swords - 1
assert(ada:send("bo", { swords = 1 }))
local bo = assert(players:acquire("bo", {
  on_message = function(lease, gift)
    lease.state.swords = lease.state.swords + gift.swords
  end,
}))
assert(bo:save()) -- a script takes in its mail here; in a loop that happens by itself
show("gift", ada, bo)

ada.state.swords, bo.state.swords = ada.state.swords - 1, bo.state.swords + 1
ada.state.gold, bo.state.gold = ada.state.gold + 45, bo.state.gold - 45
assert(host:save_together({ ada, bo }))
show("trade", ada, bo)

assert(host:stop())
