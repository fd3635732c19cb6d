-- A player hops from one server process to another, and brings the gold that was never autosaved.
-- examples/run --local-cosmos examples/handover.lua
local tributary = require("tributary")

local store, is_second = arg[1], arg[1] ~= nil
local path = not store and not os.getenv("TRIBUTARY_CONNECTION_STRING") and os.tmpname()
store = store or path and "sqlite:" .. path or "cosmos:tributary-examples/snapshots"

local PLAYER = { name = "GAME.WORLD.HOPPER.V1", history = false, leases = { duration = 3 } }
local host = assert(tributary.open(store, { types = { PLAYER } }))
local players = host:states(PLAYER.name)

if is_second then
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

local second =
  assert(io.popen(("'%s' '%s' '%s'"):format(arg[-1] == "-W" and arg[-2] or arg[-1], arg[0], store)))
while not lost do
  loop:step(0.1)
end
print("first server: ada was " .. lost)
io.write(second:read("*a"))
second:close()
host:stop()
if path then
  os.remove(path)
end
