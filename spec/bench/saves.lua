-- 500 saves of 4 KB on SQLite: at once on a loop with a 2 ms budget, beside one at a time in a script.
local report = require("spec.bench.report")
local set_collector = require("spec.bench.set_collector")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local ROUNDS, SAVES, BUDGET = 9, 500, { budget = 0.002 }
local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false }
local state = { text = ("x"):rep(4096) }

set_collector()

local function one_at_a_time(players)
  for id = 1, SAVES do
    assert(players:save({ entity_id = "p" .. id, state = state }))
  end
end

local function at_once(players, steps)
  local loop, tasks = tributary.loop(), {}
  for id = 1, SAVES do
    tasks[id] = loop:spawn(function()
      coroutine.yield() -- so that all of the save's work falls in the steps
      return players:save({ entity_id = "p" .. id, state = state })
    end)
  end
  repeat
    local started = tributary.now()
    local unfinished = loop:step(0, BUDGET)
    steps[#steps + 1] = (tributary.now() - started) * 1000
    if loop:timeout() ~= 0 then
      tributary.sleep(0.0002)
    end
  until unfinished == 0
  for _, task in ipairs(tasks) do
    assert(task:result())
  end
  loop:close()
end

local function milliseconds_of(way, steps, has_feed)
  local host =
    assert(tributary.open("sqlite:" .. shell.folder() .. "/game.db", { types = { PLAYER } }))
  assert(not has_feed or host:states(PLAYER.name):changes():page())
  collectgarbage()
  local started = tributary.now()
  way(host:states(PLAYER.name), steps)
  local took = tributary.now() - started
  assert(host:stop())
  return took * 1000
end

local alone, together, longest, steps = {}, {}, {}, {}
local alone_with_feed, together_with_feed = {}, {}
for round = 1, ROUNDS do
  local own = {}
  alone[round], together[round] = milliseconds_of(one_at_a_time), milliseconds_of(at_once, own)
  alone_with_feed[round] = milliseconds_of(one_at_a_time, nil, true)
  together_with_feed[round] = milliseconds_of(at_once, {}, true)
  longest[round] = report.percentile(own, 1)
  table.move(own, 1, #own, #steps + 1, steps)
end

report.headings({ "Milliseconds of", "Median", "99th percentile", "Longest" })
report.row({ "500 saves, one at a time", report.spread(alone) })
report.row({ "500 saves at once", report.spread(together) })
report.row({ "One at a time, in a file with a feed", report.spread(alone_with_feed) })
report.row({ "At once, in a file with a feed", report.spread(together_with_feed) })
report.row({ "A step", report.spread(steps) })
report.row({ "A round's longest step", report.spread(longest) })
print(
  ("\nAt once takes %.2f of the time."):format(
    report.percentile(together, 0.5) / report.percentile(alone, 0.5)
  )
)
