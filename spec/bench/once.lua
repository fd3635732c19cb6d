-- `lease:once` beside `lease:save`, on a state of 850 KB. It also notes the state, so that the change
-- can be undone.
local new_player = require("spec.support.player")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local ROUNDS, CALLS, ROWS = 15, 4, 5700
local PLAYER = {
  name = "GAME.WORLD.PLAYER.V1",
  history = false,
  leases = true,
  default = function()
    return new_player(ROWS)
  end,
}

local host =
  assert(tributary.open("sqlite:" .. shell.folder() .. "/game.db", { types = { PLAYER } }))
local lease = assert(host:states(PLAYER.name):acquire("p"))

local function earn(player)
  player.gold = player.gold + 1
end

local function save()
  earn(lease.state)
  return lease:save()
end

local function once()
  return lease:once("receipt " .. lease.state.gold, earn)
end

local function milliseconds_of(way)
  collectgarbage()
  local started = os.clock()
  for _ = 1, CALLS do
    assert(way())
  end
  return (os.clock() - started) / CALLS * 1000
end

local saves, onces = {}, {}
for round = 1, ROUNDS do
  saves[round], onces[round] = milliseconds_of(save), milliseconds_of(once)
end
local bytes = #tributary.json.encode(lease.state)
assert(host:stop())

local of_save, of_once = report.percentile(saves, 0.5), report.percentile(onces, 0.5)
local lua = rawget(_G, "jit") and "LuaJIT" or _VERSION
report.headings({ lua .. ", bytes", "`save`, CPU ms", "`once`, CPU ms", "Ratio" })
report.row({
  bytes,
  ("%.1f"):format(of_save),
  ("%.1f"):format(of_once),
  ("%.2f"):format(of_once / of_save),
})
