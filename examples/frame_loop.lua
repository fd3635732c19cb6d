-- A game server: players are held from join to quit, saved in the background, and released at
-- shutdown. No frame waits for the network. examples/run --local-cosmos examples/frame_loop.lua
local tributary = require("tributary")

local STORE = os.getenv("TRIBUTARY_CONNECTION_STRING") and "cosmos:tributary-examples/snapshots"
  or "sqlite::memory:"
local PLAYER = { name = "GAME.WORLD.RUNNER.V1", history = false, leases = { autosave = 0.25 } }

function PLAYER.default()
  return { frames = 0 }
end

local host = assert(tributary.open(STORE, { types = { PLAYER } }))
local players, loop, online = host:states(PLAYER.name), tributary.loop(), {}

local function kick(lease)
  online[lease.entity_id] = nil
end

local function join(id)
  online[id] = assert(players:acquire(id, { on_lost = kick }))
end

for frame = 1, 60 do
  if frame <= 20 then
    loop:spawn(join, "player-" .. frame)
  end
  for _, lease in pairs(online) do
    lease.state.frames = lease.state.frames + 1
  end
  loop:step(0, { budget = 0.002 })
  tributary.sleep(1 / 60)
end

assert(loop:run()) -- any join that is still under way
assert(host:stop({ timeout = 10 }))
print("every player was saved and released")
