-- lua spec/support/handovers/sender.lua FOLDER
-- Sends "p" the messages 1, 2, 3 and so on at a steady rate, until it finds the note "enough". The
-- note "sent" then has `outcomes`, each "acknowledged" or a failure's code, and the seconds that
-- the `slowest` took.
local notes = require("spec.support.handovers.notes")
local PLAYER = require("spec.support.handovers.server").PLAYER
local tributary = require("tributary")

local folder = ...
local settings = notes.read(folder, "settings")
local host = assert(
  tributary.open(
    settings.store,
    { types = { PLAYER }, connection_string = settings.connection_string }
  )
)
local players, loop, outcomes = host:states(PLAYER.name), tributary.loop(), {}
local slowest = 0

local function send(number)
  local started = tributary.now()
  local sent, _, failure = players:send("p", number, { operation_id = "message-" .. number })
  outcomes[number] = sent and "acknowledged" or failure.code
  slowest = math.max(slowest, tributary.now() - started)
end

-- Each has its own task, so that a slow one does not lower the rate.
loop:spawn(function()
  local started = tributary.now()
  for number = 1, settings.lifetime * settings.rate do
    loop:spawn(send, number)
    tributary.sleep(math.max(started + number / settings.rate - tributary.now(), 0))
    if notes.read(folder, "enough") then
      break
    end
  end
end)
assert(loop:run())
notes.write(folder, "sent", { outcomes = outcomes, slowest = slowest })
