-- A player hops from one server process to another, and brings the gold that was never autosaved.
-- examples/run --local-cosmos examples/handover.lua
local servers = require("examples.support.servers")
local tributary = require("tributary")

local PLAYER = { name = "GAME.WORLD.HOPPER.V1", history = false, leases = { duration = 3 } }
local host = assert(tributary.open(servers.store, { types = { PLAYER } }))
local players = host:states(PLAYER.name)

if servers.role == "second" then
  local lease = assert(players:acquire("ada")) -- asks the first server, and waits for it
  print(("second server: ada arrives with %d gold"):format(lease.state.gold))
  assert(host:stop())
  return
end

local loop, lost = tributary.loop(), nil
local lease = assert(loop
  :spawn(players.acquire, players, "ada", {
    on_lost = function(_, reason)
      lost = reason
    end,
  })
  :wait())
lease.state = { gold = 125 }

local await_second = servers.start("second")
while not lost do
  loop:step(0.1)
end
print("first server: ada was " .. lost)
io.write(await_second())
assert(host:stop())
servers.clean_up()
