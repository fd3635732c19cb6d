-- Virtual time and seeded chance. Load it before the library, whose clock, ids and poll it replaces.
-- The library's own loops then run on it, a piece of work at a time.
local core = require("tributary.core")
local Timers = require("tributary.driver.timers")

local world = {}

local START, WALL_START = 1000, 1800000000
local seed, ids, events

function world.reset(history)
  seed, ids, events = history * 7919 % 2147483646 + 1, 0, Timers.new()
  world.now, world.skew, world.servers, world.pieces = START, 0, {}, 0
  for _ = 1, 4 do
    world.fraction()
  end
end

function world.fraction()
  seed = seed * 48271 % 2147483647
  return seed / 2147483647
end

function world.chance(probability)
  return world.fraction() < probability
end

function world.pick(list)
  return list[math.floor(world.fraction() * #list) + 1]
end

function world.after(seconds, fn)
  events:add({ due = world.now + seconds, fn = fn })
end

local function nothing() end
local IDLE_MULTI = { poll = nothing, work = nothing, close = nothing }

function IDLE_MULTI.due()
  return math.huge
end

function core.now()
  return world.now
end

function core.multi()
  return IDLE_MULTI
end

function core.random_id()
  ids = ids + 1
  return "id" .. ids
end

function core.backoff(retry)
  return math.min(0.025 * 2 ^ retry, 1) * (1 + world.fraction()) / 2
end

rawset(os, "time", function()
  return math.floor(WALL_START + world.now + world.skew)
end)

-- Runs until `is_done`. After each piece of a server's work, which ends at a yield, it calls
-- `between(server)`. A server has a `loop`, a `skew`, and may be paused.
function world.run(is_done, between)
  local give_up_at = world.now + 3600
  while not is_done() do
    local first, due = nil, events[1] and events[1].due or math.huge
    for _, server in ipairs(world.servers) do
      local own =
        math.max(world.now + (server.loop:timeout() or math.huge), server.paused_until or 0)
      if own < due then
        first, due = server, own
      end
    end
    assert(due < give_up_at and world.pieces < 5e6, "it is stuck")
    world.now, world.pieces = math.max(world.now, due) + 1e-9, world.pieces + 1
    if first then
      world.skew = first.skew
      first.loop:step(0, { budget = 0 })
      between(first)
    else
      local event = events[1]
      events:remove(event)
      event.fn()
    end
  end
end

function world.is_quiet()
  return events[1] == nil
end

return world
