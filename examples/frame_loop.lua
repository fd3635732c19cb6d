-- Two game servers, here in one process. Players change in every frame, one of them moves from the
-- first server to the second, and not a frame is lost. No frame waits for the network.
-- examples/run --local-cosmos examples/frame_loop.lua
local tributary = require("tributary")

local PLAYER = {
  name = "GAME.WORLD.RUNNER.V1",
  history = false,
  leases = { duration = 6, autosave = 1 },
  default = function()
    return { frames = 0 }
  end,
}

local Server = {}
Server.__index = Server

function Server.new(host)
  local players, loop = host:states(PLAYER.name), tributary.loop()
  return setmetatable({ host = host, players = players, loop = loop, online = {} }, Server)
end

function Server:join(id)
  local lease = assert(self.players:acquire(id, {
    -- The last save of a lease: from here on, the game leaves this state alone.
    before_save = function(_, reason)
      if reason == "handover" or reason == "release" then
        self.online[id] = nil
      end
    end,
    -- The state is still in memory, and the library keeps trying.
    on_save_failed = function(_, failure)
      io.stderr:write(id, " is not being saved: ", failure.message, "\n")
    end,
    on_lost = function(lost, reason, failure)
      self.online[id] = nil
      print(("%s left at frame %d: %s"):format(id, lost.state.frames, failure or reason))
    end,
  }))
  self.online[id] = lease
  return lease.state.frames
end

function Server:frame()
  for _, lease in pairs(self.online) do
    lease.state.frames = lease.state.frames + 1
  end
  self.loop:step(0, { budget = 0.002 })
end

local function open_two_hosts()
  local options = { types = { PLAYER } }
  if os.getenv("TRIBUTARY_CONNECTION_STRING") then
    local store = "cosmos:tributary-examples/snapshots"
    return assert(tributary.open(store, options)), assert(tributary.open(store, options))
  end
  local host = assert(tributary.open("sqlite::memory:", options))
  return host, tributary.rig(host):second_server()
end

local first_host, second_host = open_two_hosts()
local first, second = Server.new(first_host), Server.new(second_host)

local function play(frames)
  for _ = 1, frames do
    first:frame()
    second:frame()
    tributary.sleep(1 / 60)
  end
end

local function play_until_done(task)
  while not task:done() do
    play(1)
  end
  return task:result()
end

for number = 1, 20 do
  play_until_done(first.loop:spawn(first.join, first, "player-" .. number))
end
play(30)

local arrived_at = play_until_done(second.loop:spawn(second.join, second, "player-1"))
play(30)
print(("player-1 arrived at frame %d"):format(arrived_at))

assert(first.host:stop({ timeout = 10 }))
assert(second.host:stop({ timeout = 10 }))
print("every player was saved and released")
