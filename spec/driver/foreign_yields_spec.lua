-- A task that waits for another scheduler, when no adapter is attached.
local cqueues = require("cqueues")
local expect = require("spec.support.expect")
local games = require("spec.support.game")
local skynet = require("spec.support.skynet_stand_in")
local tributary = require("tributary")

local function expect_refusal(task)
  expect.raised("invalid_operation", "tributary.adapters", function()
    task:wait()
  end)
end

describe("a wait for a scheduler that has no adapter", function()
  local game = games.on("SQLite")

  it("raises in the task, however often, and leaves a debugger's hook alone", function()
    local function hook() end
    local task = tributary.loop():spawn(function()
      for _ = 1, 200 do
        expect.raised("invalid_operation", "skynet.call", function()
          coroutine.yield("SUSPEND")
        end)
      end
      debug.sethook(hook, "l")
      assert.is_false((pcall(function()
        coroutine.yield("SUSPEND")
      end)))
      local found = debug.gethook()
      debug.sethook()
      return found
    end)
    assert.equal(hook, task:wait())
  end)

  it("raises in an update's function, and the next update goes ahead", function()
    local players, loop, controller = game.open({}), tributary.loop(), cqueues.new()
    controller:wrap(function()
      expect_refusal(loop:spawn(players.update, players, "p", function()
        cqueues.sleep(60)
      end))
      assert(loop:spawn(players.update, players, "p", games.new_player):wait())
    end)
    assert(controller:loop())
  end)

  it("is logged for on_lost", function()
    tributary
      .loop()
      :spawn(function()
        game.join(game.server({ duration = 1 }), "p", {
          on_lost = function()
            coroutine.yield("SUSPEND")
          end,
        })
        game.join(game.server(), "p")
        games.eventually(function()
          return game.log():find("on_lost failed[^\n]*adapter")
        end)
      end)
      :wait()
  end)

  it("is taken back from Skynet, which would resume a coroutine that is not waiting", function()
    package.loaded.skynet = skynet
    finally(function()
      package.loaded.skynet = nil
    end)
    local slept
    skynet.fork(function()
      expect_refusal(tributary.loop():spawn(skynet.sleep, 0))
      local started = tributary.now()
      skynet.sleep(5)
      slept = tributary.now() - started
    end)
    skynet.run()
    assert.is_true(slept >= 0.05)
  end)
end)
