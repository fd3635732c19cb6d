-- A frame loop at 60 Hz. Each of 2,000 players saves 4 KiB of state through `states:save`, to a
-- server that takes 50 ms. It times `loop:step` under a 2 ms budget, beside the same step without
-- one.
local canned = require("spec.support.canned")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local PLAYERS, FRAMES, AUTOSAVE_SECONDS = 2000, 1200, 10
local TYPE = "GAME.WORLD.PLAYER.V1"

local function new_record(number)
  local items = {}
  for slot = 1, 72 do
    items[slot] = { name = "an item's name", slot = slot, durability = 100 + slot }
  end
  return { entity_id = "player-" .. number, state = { items = items, notes = ("x"):rep(300) } }
end

-- Everyone saves in the same frame, which is the hardest case.
local function play(connection_string, budget)
  local host = tributary
    .silo_builder()
    :use_mississippi(function(runtime)
      runtime:add_cosmos_snapshot_storage_provider(
        connection_string,
        { database_id = "bench", container_id = "slow" }
      )
      runtime:add_snapshot_type({ name = TYPE, brook_name = "GAME.WORLD", history = false })
    end)
    :build()
  assert(host:start())
  local players, loop, saves, steps = host:states(TYPE), tributary.loop(), 0, {}
  assert(#tributary.json.encode(new_record(1).state) >= 4096)
  local records, tasks = {}, {}
  for number = 1, PLAYERS do
    records[number] = new_record(number)
  end
  local first_save = tributary.now() + 0.2
  for number, record in ipairs(records) do
    tasks[number] = loop:spawn(function()
      for round = 0, FRAMES / 60 / AUTOSAVE_SECONDS - 1 do
        tributary.sleep(math.max(first_save + round * AUTOSAVE_SECONDS - tributary.now(), 0))
        assert(players:save(record))
        saves = saves + 1
      end
    end)
  end
  for frame = 1, FRAMES do
    local started = tributary.now()
    loop:step(0, { budget = budget })
    steps[frame] = (tributary.now() - started) * 1000
    tributary.sleep(math.max(started + 1 / 60 - tributary.now(), 0))
  end
  local in_time = saves
  assert(loop:run())
  for _, task in ipairs(tasks) do
    task:result()
  end
  local function at(fraction)
    return ("%.2f"):format(report.percentile(steps, fraction))
  end
  report.row({
    rawget(_G, "jit") and "LuaJIT" or "Lua 5.4",
    budget and "2 ms" or "none",
    in_time,
    at(0.5),
    at(0.99),
    at(1),
  })
end

if arg[1] then
  play(arg[1], tonumber(arg[2]))
  return
end

local server = canned.start({})
report.headings({ "Lua", "Budget", "Saves", "Median step, ms", "99th percentile", "Longest" })
for _, lua in ipairs({ { "lua5.4", "LUA_CPATH" }, { "luajit", "TRIBUTARY_SPEC_JIT_CPATH" } }) do
  for _, budget in ipairs({ 0.002, "none" }) do
    io.write(
      (
        shell.run(
          shell.command(
            "env",
            "LUA_CPATH=" .. os.getenv(lua[2]),
            lua[1],
            arg[0],
            server.connection_string,
            budget
          )
        )
      )
    )
  end
end
server:stop()
