-- Virtual time and seeded chance. Load it before the library, whose clock, ids and poll it replaces.
-- The library's own loops then run on it, a piece of work at a time.
local core = require("tributary.core")
local Multi = require("spec.simulation.multi")
local Timers = require("tributary.driver.timers")

local world = {}

local START, WALL_START = 1000, 1800000000
local ONE_PIECE = { budget = 0 }
local seed, ids, events

function world.reset(history)
  seed, ids, events = history * 7919 % 2147483646 + 1, 0, Timers.new()
  world.now, world.skew, world.servers, world.pieces = START, 0, {}, 0
  world.violation = nil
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

-- For code that the library calls, which would catch an error.
function world.fail(message)
  world.violation = world.violation or message
end

function core.now()
  return world.now
end

core.multi = Multi.new

function core.random_id()
  ids = ids + 1
  return "id" .. ids
end

function core.jitter()
  return (1 + world.fraction()) / 2
end

rawset(os, "time", function()
  return math.floor(WALL_START + world.now + world.skew)
end)

local function due_time(server)
  local due = math.max(world.now + (server.loop:timeout() or math.huge), server.paused_until)
  if server.frame and due < math.huge then
    -- Each piece moves the clock a little, which must not make a server miss its frame.
    local frames = math.ceil((due - server.frame_at - 1e-6) / server.frame)
    return server.frame_at + math.max(frames, 0) * server.frame
  end
  return due
end

-- Runs until `is_done`. After each piece of a server's work, which ends at a yield, it calls
-- `between(server)`. A server with a `frame` does all of its work at once, and only that often.
function world.run(is_done, between)
  local give_up_at = world.now + 3600
  local stepped -- one server's piece of work does not change when another is due
  while not is_done() do
    local first, due = nil, events[1] and events[1].due or math.huge
    for _, server in ipairs(world.servers) do
      if not stepped or stepped == server or not server.due then
        server.due = due_time(server)
      end
      local own = server.due
      if own < due then
        first, due = server, own
      end
    end
    assert(due < give_up_at and world.pieces < 5e6, "it is stuck")
    world.now, world.pieces = math.max(world.now, due) + 1e-9, world.pieces + 1
    stepped = first
    if first then
      world.skew, first.frame_at = first.skew, due + (first.frame or 0)
      first.loop:step(0, not first.frame and ONE_PIECE or nil)
      between(first)
    else
      local event = events[1]
      events:remove(event)
      event.fn()
    end
    if world.violation then
      error(world.violation, 0)
    end
  end
end

return world
