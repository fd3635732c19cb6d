-- A player's save, which a second server cannot overwrite by accident.
-- examples/run examples/player_save.lua
local tributary = require("tributary")

local STORE = os.getenv("TRIBUTARY_CONNECTION_STRING") and "cosmos:tributary-examples/snapshots"
  or "sqlite::memory:"
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false }

local host = assert(require("tributary").open(STORE, { types = { PLAYER } }))
local players = host:states(PLAYER.name)

local function new_player()
  return { gold = 0, items = tributary.json.array() }
end

local here = assert(players:load("player-1", { default = new_player }))
here.state.gold = 100
assert(players:save(here))
print("saved:   " .. here.state.gold .. " gold")

-- Meanwhile the shop sells the player a sword.
local sold = assert(players:update("player-1", function(player)
  if player.gold < 30 then
    return false
  end
  player.gold = player.gold - 30
  table.insert(player.items, "sword")
  return player
end))
print(("shop:    %d gold, and a %s"):format(sold.state.gold, sold.state.items[1]))

-- The first record is now stale, and saving it would have erased the sword.
local _, _, failure = players:save(here)
print("refused: " .. failure.code)
host:stop()
