local expect = require("spec.support.expect")
local games = require("spec.support.game")
local tributary = require("tributary")

describe("an acquire", function()
  local game = games.on("Cosmos")

  for moment, method in pairs({ reading = "GET", writing = "PUT" }) do
    it("succeeds in the frame in which a join that was " .. moment .. " is cancelled", function()
      local players, loop = game.server(), tributary.loop()
      finally(function()
        loop:close()
      end)
      assert(players:update("p", games.new_player))
      game.gateway:requests()
      game.gateway:script({ method = method, trickle = 0.9 })
      local first = loop:spawn(players.acquire, players, "p")
      loop:spawn(game.await_requests, method, 1):wait()
      first:cancel()
      local lease = assert(loop:spawn(players.acquire, players, "p", { timeout = 15 }):wait())
      expect.failure("cancelled", "", first:wait())
      loop:spawn(tributary.sleep, 0.2):wait()
      lease.state.gold = 5
      assert.same({ true, 5 }, { loop:spawn(lease.save, lease):wait(), game.stored("p").gold })
    end)
  end

  for silence, method in pairs({ ["is silent"] = false, ["answers no write"] = "PUT" }) do
    it("in a script keeps to its timeout when the server " .. silence, function()
      local players = game.server({ duration = 15 })
      assert(players:update("p", games.new_player))
      game.gateway:script({ method = method or nil, delay = 60, drop = "before", times = 100 })
      local started = tributary.now()
      expect.failure("timeout", "", players:acquire("p", { timeout = 0.5 }))
      assert.is_true(tributary.now() - started < 5)
    end)
  end
end)

describe("two stores with an abandoned lease of the same key #drivers", function()
  local first, second = games.on("SQLite"), games.on("SQLite")

  it("are each cleared by an update", function()
    local updates = {}
    for position, game in ipairs({ first, second }) do
      local players = game.server()
      assert(players:update("p", games.new_player))
      game.revise("p", { lease = { holder = "gone", duration = 0.6, stamp = os.time() - 3600 } })
      updates[position] = function()
        assert(players:update("p", function()
          return { gold = position }
        end))
      end
    end
    assert(tributary.all(updates))
    assert.same({ 1, 2 }, { first.stored("p").gold, second.stored("p").gold })
  end)
end)

describe("acquires that are each shorter than a duration #drivers", function()
  local game = games.on("SQLite")

  it("add up, and get a dead server's player", function()
    local leases = { duration = 0.6 }
    assert(game.join(game.server(), "p"):release())
    game.revise("p", { lease = { holder = "dead", duration = leases.duration, stamp = os.time() } })
    local players, tries = game.server(leases), 0
    games.eventually(function()
      tries = tries + 1
      return players:acquire("p", { timeout = 0.2 })
    end)
    assert.is_true(tries >= 3)
  end)
end)
