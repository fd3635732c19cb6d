-- One of two game servers that take turns to hold the player "p". It reads the note "settings", and
-- writes "connected-N" before its first turn, "played-N" when the other may start the next turn,
-- and "ended-N" with a report.
local notes = require("spec.support.handovers.notes")
local tributary = require("tributary")

local server = {}

server.PLAYER = {
  name = "GAME.WORLD.PLAYER.V1",
  history = false,
  -- Autosaves are frequent, so that they race with the mail and with the newcomer.
  leases = { duration = 3, autosave = 0.4 },
  default = function()
    return { frames = 0, messages = {} }
  end,
}
-- A version is a document's id, so the gateway can tell the flood by its path.
server.FLOOD_VERSION = 777

local FRAME_SECONDS, BUDGET_SECONDS = 1 / 60, 0.002
-- A holder that starves hears of its loss only once the flood is over.
local LONGEST_FLOOD = 20

function server.flood_key(host)
  return host:states(server.PLAYER.name):stream("bystander"):at(server.FLOOD_VERSION)
end

-- Keeps `callers` reads outstanding for as long as `goes_on()`, and counts them in the report.
local function flood(host, callers, report, goes_on)
  local store, key = host.services:get("snapshot_storage_provider"), server.flood_key(host)
  local deadline, functions = tributary.now() + LONGEST_FLOOD, {}
  for position = 1, callers do
    functions[position] = function()
      repeat
        report.outstanding = report.outstanding + 1
        local _, message = store:read(key)
        report.outstanding, report.problem = report.outstanding - 1, report.problem or message
      until message or not goes_on() or tributary.now() > deadline
      return true
    end
  end
  assert(tributary.all(functions, { concurrency = callers }))
end

-- The state lists messages by the turn that applied them. Each holder moves the earlier lists to
-- its report, so the state stays small, and only what came through the store is counted.
local function take_stored_messages(state, own)
  local taken = tributary.json.array()
  for turn, numbers in pairs(state.messages) do
    if turn ~= own then
      table.move(numbers, 1, #numbers, #taken + 1, taken)
      state.messages[turn] = nil
    end
  end
  return taken
end

-- Gives the function to call in each frame. `spawn(fn)` runs `fn` where it can yield.
local function open(folder, turn, spawn)
  local settings = notes.read(folder, "settings")
  local log = assert(io.open(folder .. "/log", "a"))
  log:setvbuf("line")
  local host = assert(tributary.open(settings.store, {
    types = { server.PLAYER },
    connection_string = settings.connection_string,
    logger = tributary.logger(function(level, message)
      log:write(level, ": ", message, "\n")
    end, "warn"),
  }))
  local playing -- the turn whose state the frames change

  local function play(number, report)
    local own = "turn " .. number
    local lease = assert(host:states(server.PLAYER.name):acquire("p", {
      on_message = function(held, message)
        held.state.messages[own] = held.state.messages[own] or {}
        table.insert(held.state.messages[own], message)
      end,
      before_save = function(_, reason)
        if reason == "handover" then
          playing, report.outstanding_at_handover = nil, report.outstanding
        end
      end,
      on_lost = function(held, reason, failure)
        playing = nil
        report.reason, report.failure = reason, failure and failure.message
        report.last_frame = held.state.frames
        notes.write(folder, "ended-" .. number, report)
      end,
    }))
    report.first_frame, report.messages = lease.state.frames, take_stored_messages(lease.state, own)
    -- Turns differ in length, so that the newcomer asks at every point of the holder's rhythm.
    playing = { lease = lease, number = number, report = report, ask_in = 4 + number * 7 % 23 }
    flood(host, settings.callers, report, function()
      return not report.reason
    end)
  end

  -- The gateway does handshakes one at a time, and a burst of them would hold up a turn's upkeep.
  spawn(function()
    local name, report = "connected-" .. turn, { outstanding = 0 }
    flood(host, settings.callers, report, function() end)
    notes.write(folder, name, report)
  end)

  return function()
    if playing then
      local state = playing.lease.state
      state.frames = state.frames + 1
      -- On a busy machine, a frame's budget starts only a few of the flood's callers.
      if playing.report.outstanding == settings.callers then
        playing.ask_in = playing.ask_in - 1
        if playing.ask_in == 0 then
          notes.write(folder, "played-" .. playing.number, true)
        end
      end
    end
    if turn <= settings.turns and notes.read(folder, "played-" .. turn - 1) then
      local number, report = turn, { outstanding = 0 }
      turn = turn + 2
      spawn(function()
        local returned, problem = pcall(play, number, report)
        if not returned then
          notes.write(folder, "ended-" .. number, { problem = tostring(problem) })
        end
      end)
    end
  end
end

function server.run_on_loop(folder, first_turn)
  local loop = tributary.loop()
  local frame = open(folder, first_turn, function(fn)
    loop:spawn(fn)
  end)
  local deadline = tributary.now() + notes.read(folder, "settings").lifetime
  while tributary.now() < deadline do
    local next_frame = tributary.now() + FRAME_SECONDS
    frame()
    loop:step(0, { budget = BUDGET_SECONDS })
    tributary.sleep(math.max(next_frame - tributary.now(), 0))
  end
end

-- For init_worker_by_lua.
function server.run_in_nginx(folder, first_turn)
  local timer = package.loaded.ngx.timer
  local frame = open(folder, first_turn, function(fn)
    assert(timer.at(0, fn))
  end)
  assert(timer.every(FRAME_SECONDS, frame))
end

return server
