local games = require("spec.support.game")
local tributary = require("tributary")

local MESSAGES_A_SECOND, FRAMES_A_SECOND = 40, 30

describe("a player whom nobody holds #once", function()
  local game = games.on("Cosmos")

  it("is acquired though a message lands between any two of the server's frames", function()
    local senders, players = game.server(), game.server()
    assert(senders:update("p", games.new_player))
    game.gateway:configure({ latency = 0.005 })
    local mail, server = tributary.loop(), tributary.loop()
    local started, sent, next_frame = tributary.now(), 0, 0
    local task = server:spawn(function()
      tributary.sleep(0.5)
      return players:acquire("p", { timeout = 15, on_message = games.take_gold })
    end)
    while not task:done() do
      if sent < (tributary.now() - started) * MESSAGES_A_SECOND then
        sent = sent + 1
        mail:spawn(senders.send, senders, "p", 1)
      end
      mail:step(0.001)
      if tributary.now() >= next_frame then
        next_frame = tributary.now() + 1 / FRAMES_A_SECOND
        server:step(0)
      end
    end
    assert(task:result())
    assert(mail:run())
  end)
end)
