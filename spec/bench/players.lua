-- spec/bench/run players [SECONDS [LUA]]
-- A 60 Hz game server with 20,000 leased players of 4 KB, with `notify` and `touch`, against the specs'
-- gateway over TLS at 10 ms a request. First they idle. Then a tenth change in each 30 s, while a second
-- server sends a message, and takes a player, every second.
local Gateway = require("spec.support.gateway")
local new_player = require("spec.bench.new_player")
local report = require("spec.bench.report")
local set_collector = require("spec.bench.set_collector")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local PLAYERS, BUDGET, FRAMES_A_SECOND = 20000, 0.002, 60
local IDLE_SECONDS = 10
local JOINS_AT_ONCE = 128
local PLAYER =
  { name = "GAME.WORLD.PLAYER.V1", history = false, leases = { notify = true, touch = true } }
PLAYER.default = new_player

local function open(connection_string, container)
  local options = { types = { PLAYER }, connection_string = connection_string }
  local host = assert(tributary.open("cosmos:bench/" .. container, options))
  local key = tributary.snapshot_cosmos_defaults.cosmos_client_service_key
  return {
    players = host:states(PLAYER.name),
    loop = tributary.loop(),
    client = host.services:get_keyed("cosmos_client", key),
  }
end

local function join_all(server, on_message)
  local leases, taken = {}, 0
  for _ = 1, JOINS_AT_ONCE do
    server.loop:spawn(function()
      while taken < PLAYERS do
        taken = taken + 1
        local number = taken
        leases[number] =
          assert(server.players:acquire("player-" .. number, { on_message = on_message }))
      end
    end)
  end
  assert(server.loop:run() and #leases == PLAYERS)
  return leases
end

-- It gives the milliseconds of each of the first server's steps, by the clock and of CPU time.
local function run_frames(server, other, seconds, each_frame)
  local steps, work = {}, {}
  for frame = 1, seconds * FRAMES_A_SECOND do
    local clock, started = os.clock(), tributary.now()
    server.loop:step(0, { budget = BUDGET })
    steps[frame], work[frame] = (tributary.now() - started) * 1000, (os.clock() - clock) * 1000
    each_frame(frame)
    other.loop:step(0, { budget = BUDGET })
    tributary.sleep(math.max(started + 1 / FRAMES_A_SECOND - tributary.now(), 0))
  end
  return steps, work
end

local function play(connection_string, name, seconds)
  set_collector()
  local server, other = open(connection_string, name), open(connection_string, name)
  local deliveries, handovers = {}, {}
  local leases = join_all(server, function(_, sent_at)
    deliveries[#deliveries + 1] = tributary.now() - sent_at
  end)
  run_frames(server, other, IDLE_SECONDS, type) -- each lease's first check
  local requests, started = server.client:stats().requests, tributary.now()
  run_frames(server, other, IDLE_SECONDS, type)
  local rate = (server.client:stats().requests - requests) / (tributary.now() - started)

  local changed = 0
  local steps, work = run_frames(server, other, seconds, function(frame)
    while changed < frame * PLAYERS / 10 / 30 / FRAMES_A_SECOND do
      changed = changed + 1
      local lease = leases[changed % #leases + 1]
      lease.state.frames = frame
      lease:touch()
    end
    if frame % FRAMES_A_SECOND == 0 then
      local sent_at, leaver = tributary.now(), table.remove(leases)
      other.loop:spawn(other.players.send, other.players, "player-" .. frame % #leases + 1, sent_at)
      other.loop:spawn(function()
        assert(other.players:acquire(leaver.entity_id))
        handovers[#handovers + 1] = tributary.now() - sent_at
      end)
    end
  end)
  for _, lease in ipairs(leases) do
    assert(lease:is_held(), lease.entity_id .. " is not held")
  end
  local median, tail, longest = report.spread(steps)
  local function median_of(times)
    return ("%.2f"):format(report.percentile(times, 0.5))
  end
  report.row({
    name,
    median,
    tail,
    longest,
    table.concat({ select(2, report.spread(work)) }, ", "),
    ("%.0f"):format(rate),
    median_of(deliveries),
    median_of(handovers),
  })
end

if arg[1] == "play" then
  return play(arg[2], arg[3], tonumber(arg[4]))
end

local gateway = Gateway.start()
report.headings({
  "Lua",
  "Median step, ms",
  "99th percentile",
  "Longest",
  "Those two in CPU time",
  "Requests a second, idle",
  "Median message, s",
  "Median handover, s",
})
for _, lua in ipairs({ { "lua5.4", "LUA_CPATH" }, { "luajit", "TRIBUTARY_SPEC_JIT_CPATH" } }) do
  gateway:reset()
  gateway:configure({ latency = 0.01 })
  local words = {
    "env",
    "LUA_CPATH=" .. os.getenv(lua[2]),
    lua[1],
    arg[0],
    "play",
    gateway.connection_string,
    lua[1],
    arg[1] or 300,
  }
  if (arg[2] or lua[1]) == lua[1] then
    io.write((shell.run(shell.command(table.unpack(words)))))
  end
end
gateway:stop()
