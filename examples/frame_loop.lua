-- A game server: it loads on join, autosaves, and drains at shutdown, and no frame waits for the
-- network. examples/run --local-cosmos examples/frame_loop.lua
local tributary = require("tributary")

local FRAME_SECONDS, AUTOSAVE_SECONDS = 1 / 60, 0.25
local PLAYERS, FRAMES = 20, 60

local host = dofile((arg[0]:gsub("[^/]*$", "game_host.lua", 1)))
assert(host:start())
local players = host:states("GAME.WORLD.PLAYER.V1")
local loop, shutdown = tributary.loop(), tributary.cancellation()
local online = {}

local function new_player()
  return { frames = 0 }
end

-- This server is the player's only writer. So when it cannot tell whether a save was applied,
-- whichever etag is stored is its own, and it saves again under that one.
local function save(record)
  local saved, message, failure = players:save(record)
  if not failure or failure.code ~= "outcome_unknown" then
    return saved, message, failure
  end
  record.etag = assert(players:load(record.entity_id, { default = new_player })).etag
  return save(record)
end

-- One task for each player, so that two saves of one record never overlap.
local function session(id)
  local record = assert(players:load(id, { default = new_player }))
  online[id] = record.state
  repeat
    local running = tributary.sleep(AUTOSAVE_SECONDS, { cancel = shutdown })
    -- The save does not take the token: at shutdown it must finish. After a passing failure, the
    -- next autosave tries again.
    local _, message, failure = save(record)
    assert(not failure or (running and failure.code ~= "precondition_failed"), message)
  until not running
  return record.state.frames
end

local sessions = {}
for frame = 1, FRAMES do
  local next_frame = tributary.now() + FRAME_SECONDS
  if frame <= PLAYERS then
    sessions[frame] = loop:spawn(session, "player-" .. frame)
  end
  for _, state in pairs(online) do
    state.frames = state.frames + 1
  end
  loop:step(0, { budget = 0.002 })
  tributary.sleep(math.max(next_frame - tributary.now(), 0))
end

shutdown:cancel()
assert(loop:run({ timeout = 10 }))

local saved = 0
for number, task in ipairs(sessions) do
  saved = saved
    + (assert(players:load("player-" .. number)).state.frames == task:result() and 1 or 0)
end
print(("%d of %d players have their last frame saved"):format(saved, PLAYERS))
loop:close()
host:stop()
