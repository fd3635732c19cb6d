-- The kinds of play that a seed switches on. Each is rare, so that many histories stay calm enough
-- for a stall to stand out.
local world = require("spec.simulation.world")

local plays = {}

local CHANCES = {
  { "crowds", 0.15 }, -- more requests than the scheduler has slots
  { "floods", 0.15 }, -- of mail
  { "frames", 0.3 }, -- servers that step once a frame
  { "animation", 0.25 }, -- games that change their players between any two steps
  { "hooks", 0.4 }, -- before_save and lease:poll
  { "raising", 0.2 }, -- callbacks and loggers
  { "dropped_timers", 0.15 },
  { "notify", 0.35 }, -- on some of the servers
  { "touch", 0.25 },
  { "guilds", 0.5 }, -- transact, mostly on two players that are seldom leased
  { "stops", 0.2 },
  { "cancels", 0.2 },
  { "unstorable", 0.15 }, -- states
  { "failovers", 0.15 }, -- the store goes back in time
}

function plays.choose()
  local chosen = {}
  for _, play in ipairs(CHANCES) do
    chosen[play[1]] = world.chance(play[2])
  end
  return chosen
end

function plays.describe(chosen)
  local names = {}
  for _, play in ipairs(CHANCES) do
    names[#names + 1] = chosen[play[1]] and play[1] or nil
  end
  return names[1] and table.concat(names, ", ") or "none"
end

return plays
