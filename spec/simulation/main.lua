-- lua spec/simulation/main.lua OPERATIONS [FIRST SEED] [sweep | SABOTAGE]
-- Plays histories of 200 operations, and stops at the first violation. `sweep` plays one history of
-- OPERATIONS again and again, with a crash at each yield in turn.
local operations, seed, mode = tonumber(arg[1]), tonumber(arg[2]) or 1, arg[3]

local HISTORY = 200

-- Each takes a safeguard out of the library as it loads, to show that the simulation notices.
local SABOTAGES = {
  fence = { "lease.settling", "if not committed and may_fence then", "if false then" },
  epoch = { "lease.transaction", "base.header.epoch ~= self.epoch", "false" },
  ids = { "lease.holder", "function Holder:remembers(id)", "%0 do return false end" },
  refusal = { "lease.transaction", "self.holders[1].queue[2]", "false" },
  caller = {
    "lease.transaction",
    "function Transaction:await_caller(call)",
    "%0 do return self:part_with_caller() end",
  },
  write_ids = {
    "record.header",
    "function headers.fate(found, written)",
    '%0 do return "refused" end',
  },
}

local function rewrite(name, original, replacement)
  local source = assert(io.open("lua/tributary/" .. name:gsub("%.", "/") .. ".lua")):read("*a")
  local changed, count = source:gsub(original:gsub("%p", "%%%0"), replacement)
  assert(count == 1, original .. " was not found")
  package.preload["tributary." .. name] = load(changed)
end

rewrite("lease.mail", "256 * 1024, 1000", "256 * 1024, 3") -- so that mailboxes fill
if mode and mode ~= "sweep" then
  rewrite(SABOTAGES[mode][1], SABOTAGES[mode][2], SABOTAGES[mode][3])
end

require("spec.simulation.world")
local play = require("spec.simulation.history")
local counts = { operations = 0, transactions = 0, refusals = 0, writes = 0, crashes = 0 }

local function check(...)
  local returned, result = xpcall(play, debug.traceback, seed, ...)
  if not returned then
    print(("violation in seed %d: %s"):format(seed, result))
    os.exit(1)
  end
  return result
end

if mode == "sweep" then
  for piece = 1, check(operations, counts) do
    check(operations, counts, piece)
  end
end
while counts.operations < operations do
  check(HISTORY, counts)
  seed = seed + 1
end
print(
  ("%d operations, %d transactions acknowledged, %d gifts put back, %d writes, %d crashes: no violation"):format(
    counts.operations,
    counts.transactions,
    counts.refusals,
    counts.writes,
    counts.crashes
  )
)
