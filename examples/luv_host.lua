-- The library inside libuv's event loop: one descriptor and one timer are all that it needs.
-- examples/run --local-cosmos examples/luv_host.lua (needs luv: Debian's lua-luv)
local tributary = require("tributary")
local uv = require("luv")

local STORE = os.getenv("TRIBUTARY_CONNECTION_STRING") and "cosmos:tributary-examples/snapshots"
  or "sqlite::memory:"
local PLAYER = { name = "GAME.WORLD.IDLER.V1", history = false, leases = { autosave = 0.1 } }

local host = assert(tributary.open(STORE, { types = { PLAYER } }))
local players, loop = host:states(PLAYER.name), tributary.loop()

local poll, timer = uv.new_poll(loop:pollfd()), uv.new_timer()
local function step()
  loop:step(0, { budget = 0.002 })
  local seconds = loop:timeout()
  timer:stop()
  if seconds then
    timer:start(math.ceil(seconds * 1000), 0, step)
  end
end
poll:start(loop:events(), step)

loop
  :spawn(function()
    local lease = assert(players:acquire("ada"))
    lease.state = { mood = "idle" }
    while not players:load("ada") do -- nothing here saves it
      tributary.sleep(0.05)
    end
    print("autosaved: " .. players:load("ada").state.mood)
  end)
  :on_done(uv.stop)

uv.run()
poll:close()
timer:close()
uv.run()
assert(host:stop())
