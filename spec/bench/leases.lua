-- A 60 Hz game server with 2,000 leased players of 4 KB, against the specs' gateway over TLS at 10 ms
-- a request. Half of the players change in every frame. Then 100,000 joins and quits, for memory.
local Gateway = require("spec.support.gateway")
local memory = require("spec.support.memory")
local new_player = require("spec.bench.new_player")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local PLAYERS, SECONDS, VISITS, BUDGET = 2000, 65, 100000, 0.002
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = true }
PLAYER.default = new_player

local function open(connection_string, container)
  local host = assert(
    tributary.open(
      "cosmos:bench/" .. container,
      { types = { PLAYER }, connection_string = connection_string }
    )
  )
  return host, host:states(PLAYER.name), tributary.loop()
end

local function milliseconds_since(started)
  return (tributary.now() - started) * 1000
end

-- What the machine alone makes of a step that keeps exactly to its budget.
local function spin()
  local started = tributary.now()
  repeat
  until tributary.now() >= started + BUDGET
  return milliseconds_since(started)
end

-- To the records of the players who change, and to the others'.
local function count_writes(leases)
  local counts = { 0, 0 }
  for number, lease in ipairs(leases) do
    local half = number <= PLAYERS / 2 and 1 or 2
    counts[half] = counts[half] + lease._holder.view.header.writes
  end
  return counts[1], counts[2]
end

local function play(connection_string, name)
  local leases, steps, work, spins, joins = {}, {}, {}, {}, {}
  local host, players, loop = open(connection_string, name)
  for number = 1, PLAYERS do
    loop:spawn(function()
      leases[number] = assert(players:acquire("player-" .. number))
      assert(leases[number]:save())
    end)
  end
  assert(loop:run() and #leases == PLAYERS)
  local changing, idle = count_writes(leases)

  for frame = 1, SECONDS * 60 do
    local clock, started = os.clock(), tributary.now()
    loop:step(0, { budget = BUDGET })
    steps[frame], work[frame] = milliseconds_since(started), (os.clock() - clock) * 1000
    for number = 1, PLAYERS / 2 do
      leases[number].state.frames = frame
    end
    if frame % 60 == 0 then
      loop:spawn(function()
        assert(players:acquire("visitor"))
        joins[#joins + 1] = milliseconds_since(started)
        assert(players:held("visitor"):release())
      end)
    end
    tributary.sleep(math.max(started + 1 / 120 - tributary.now(), 0))
    spins[frame] = spin()
    tributary.sleep(math.max(started + 1 / 60 - tributary.now(), 0))
  end
  assert(loop:run())

  local held, changing_after, idle_after = 0, count_writes(leases)
  for _, lease in ipairs(leases) do
    lease.state.frames, held = -1, held + (lease:is_held() and 1 or 0)
  end
  local stopping = tributary.now()
  assert(held == PLAYERS, held .. " leases are still held")
  assert(host:stop())
  local median, tail, longest = report.spread(steps)
  report.row({
    name,
    median,
    tail,
    ("%.2f"):format(report.percentile(work, 0.99)),
    ("%.2f"):format(report.percentile(spins, 0.99)),
    longest,
    changing_after - changing,
    idle_after - idle,
    ("%.0f"):format(report.percentile(joins, 0.5)),
    ("%.1f"):format(tributary.now() - stopping),
  })
end

local function visit(connection_string)
  local _, players, loop = open(connection_string, "visits")
  local visits, cells = 0, { "Resident KiB" }
  for _, goal in ipairs({ VISITS / 5, VISITS }) do
    for _ = 1, 32 do
      loop
        :spawn(function()
          while visits < goal do
            visits = visits + 1
            assert(assert(players:acquire("visitor-" .. visits, { default = tostring })):release())
          end
        end)
        :on_done(function(task)
          task:result()
        end)
    end
    assert(loop:run() and visits == goal)
    cells[#cells + 1] = memory("VmRSS")
  end
  report.headings({ "After joins and quits", "20,000", "100,000" })
  report.row(cells)
end

if arg[1] == "play" then
  return play(arg[2], arg[3])
end

local gateway = Gateway.start()
gateway:configure({ latency = 0.01 })
report.headings({
  "Lua",
  "Median step, ms",
  "99th percentile",
  "The same in CPU time",
  "The same of a 2 ms busy wait",
  "Longest",
  "Writes, changed players",
  "Unchanged",
  "Median join, ms",
  "`host:stop`, s",
})
for _, lua in ipairs({ { "lua5.4", "LUA_CPATH" }, { "luajit", "TRIBUTARY_SPEC_JIT_CPATH" } }) do
  io.write(
    (
      shell.run(
        shell.command(
          "env",
          "LUA_CPATH=" .. os.getenv(lua[2]),
          lua[1],
          arg[0],
          "play",
          gateway.connection_string,
          lua[1]
        )
      )
    )
  )
end
gateway:reset()
visit(gateway.connection_string)
gateway:stop()
