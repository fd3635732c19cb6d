local expect = require("spec.support.expect")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

for store in pairs(hosts.STORES) do
  describe("lease:poll on " .. store .. " #drivers", function()
    local game = games.on(store)

    it("takes in what waits, and has saved that when it returns", function()
      local lease = game.join(game.server(), "p", { on_message = games.take_gold })
      local other = game.server()
      assert.is_true(lease:poll())
      for gold = 1, 10 do
        assert(other:send("p", gold))
      end
      assert.is_true(lease:poll())
      assert.same({ 55, 55 }, { lease.state.gold, game.stored("p").gold, game.header("p").mail })
    end)

    it("offers a refused message again, once for each call", function()
      local has_room, offers = false, 0
      local lease = game.join(game.server(), "p", {
        on_message = function(held, gold)
          offers = offers + 1
          games.take_gold(held, gold)
          return has_room
        end,
      })
      assert(game.server():send("p", 5))
      assert.same({ true, 1, 0 }, { lease:poll(), offers, lease.state.gold })
      has_room = true
      assert.same({ true, 2, 5 }, { lease:poll(), offers, game.stored("p").gold })
      assert.same({ true, 2 }, { lease:poll(), offers })
    end)

    it("is a conflict once the lease has ended, and finds that out itself", function()
      local players = game.server()
      local released, deleted = game.join(players, "p"), game.join(players, "q")
      assert(released:release() and game.server():delete("q"))
      assert.equal("released", expect.failure("conflict", "", released:poll()).reason)
      assert.equal("deleted", expect.failure("conflict", "", deleted:poll()).reason)
    end)
  end)
end

describe("lease:poll in an outage #drivers", function()
  local game = games.on("Cosmos")

  it("fails, and the lease stands", function()
    local lease = game.join(game.server(), "p")
    game.gateway:chaos(games.OUTAGE)
    local polled, message, failure = lease:poll({ timeout = 0.3 })
    game.gateway:chaos()
    assert.same({ nil, failure.message }, { polled, message })
    assert.same({ true, {} }, { lease:poll(), game.lost })
  end)
end)

describe("mail in a script", function()
  local game = games.on("SQLite")
  local players, seen

  before_each(function()
    players, seen = game.server(), {}
  end)

  local function join(id)
    return game.join(players, id, {
      on_message = function(_, message)
        seen[#seen + 1] = tostring(message)
      end,
    })
  end

  it("keeps the ids of all that one save took in, beyond operation_ids", function()
    for number = 1, 101 do
      assert(players:send("p", number, { operation_id = "gift-" .. number }))
    end
    local lease = join("p")
    assert(lease:save())
    assert.equal(101, #seen)
    assert(players:send("p", 1, { operation_id = "gift-1" }) and lease:save())
    assert.equal(101, #seen)
  end)

  it("remembers the ids of send apart from those of once", function()
    local lease = join("p")
    assert(players:send("p", "first", { operation_id = "a" }) and lease:save())
    for _, id in ipairs({ "a", "b" }) do
      assert(lease:once(id, function(player)
        player.gold = player.gold + 1
      end))
    end
    assert(players:send("p", "second", { operation_id = "b" }) and lease:save())
    assert.same({ { "first", "second" }, 2 }, { seen, lease.state.gold })
  end)

  it("is taken in by a save after the lease's loop was closed", function()
    local loop = tributary.loop()
    local lease = loop:spawn(join, "p"):wait()
    loop:close()
    assert(game.server():send("p", "hello") and lease:save())
    assert.same({ "hello" }, seen)
  end)

  it("passes over a message that is not JSON, and logs it", function()
    assert(players:update("p", games.new_player))
    game.revise("p", { mail = { { id = "1", body = "{oops" }, { id = "2", body = '"hello"' } } })
    assert(join("p"):save())
    assert.same({ "hello" }, seen)
    assert.matches("message", game.log())
  end)

  local function gift_from(sender)
    local pending = { id = "t", first = sender, epoch = "e" }
    return { id = "gift", body = '"gift"', pending = pending }
  end

  for damage, changes in pairs({
    ["a gift whose sender is unreadable"] = function()
      game.plant("sender", "no frame")
      return { mail = { gift_from(tostring(players:stream("sender"))) } }
    end,
    ["a gift whose sender is no key"] = function()
      return { mail = { gift_from("no key") } }
    end,
    ["a mark that names no key"] = function()
      return { marks = { { id = "t", others = { "no key" } } } }
    end,
  }) do
    describe("in a record with " .. damage, function()
      before_each(function()
        assert(players:update("p", games.new_player))
        game.revise("p", changes())
      end)

      it("is delivered, but for that gift, and the player is saved", function()
        local waiting = game.header("p").mail
        assert(players:send("p", "hello"))
        local lease = join("p")
        lease.state.gold = 5
        assert(lease:save())
        assert(lease:release())
        assert.same({ { "hello" }, 5 }, { seen, game.stored("p").gold })
        assert.same(waiting, game.header("p").mail)
      end)

      it("does not keep the record from being deleted", function()
        assert.same({ 1 }, { assert(players:delete("p")), game.payload("p") })
      end)
    end)
  end
end)
