-- lua spec/simulation/main.lua OPERATIONS [FIRST SEED] [sweep | SAFEGUARD]
-- Plays histories of 200 operations, and stops at the first violation. `sweep` plays one history of
-- OPERATIONS again and again, with a crash at each yield in turn. A safeguard is switched off.
local operations, seed, mode = tonumber(arg[1]), tonumber(arg[2]) or 1, arg[3]

local HISTORY = 200

require("spec.simulation.world")
local play = require("spec.simulation.history")
if mode and mode ~= "sweep" then
  assert(require("spec.simulation.safeguards")[mode], "there is no such safeguard")()
end

local counts =
  { operations = 0, transactions = 0, transacts = 0, refusals = 0, writes = 0, crashes = 0 }

local function check(...)
  local returned, result = pcall(play, seed, ...)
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
  ("%d operations, %d transactions acknowledged, %d of them by transact, %d gifts put back, %d writes, %d crashes: no violation"):format(
    counts.operations,
    counts.transactions,
    counts.transacts,
    counts.refusals,
    counts.writes,
    counts.crashes
  )
)
