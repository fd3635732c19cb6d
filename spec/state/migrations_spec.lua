local expect = require("spec.support.expect")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")

local function returning(...)
  local value, message = ...
  return function(player)
    player.level = 1
    return value, message
  end
end

local function add_level(player)
  player.level = (player.level or 0) + 1
end

local function to_coins(player)
  player.coins, player.gold = player.gold, nil
end

local function earn(player)
  player.gold = player.gold + 1
  return player
end

describe("what a function returns in place of a state #drivers", function()
  local game = games.on("SQLite")

  before_each(function()
    assert(game.server():update("p", earn))
  end)

  local function server(migration)
    return (game.server(nil, { migrations = { migration } }))
  end

  for what, case in pairs({
    ["false and a reason"] = { returning(false, "it is too old"), "it is too old" },
    ["false"] = { returning(false), "" },
    ["a number for a table"] = { returning(3), "" },
    ["a string for a table"] = { returning("done"), "" },
  }) do
    it("fails the load if a migration gives " .. what, function()
      local players = server(case[1])
      expect.failure("invalid_operation", case[2], players:load("p"))
      expect.failure("invalid_operation", case[2], players:update("p", error))
      expect.failure("invalid_operation", case[2], players:acquire("p"))
      assert.same({ gold = 1 }, game.stored("p"))
    end)
  end

  it("is the table as it was changed if a migration gives true", function()
    local players = server(returning(true))
    assert(game.join(players, "p"):release())
    assert.same({ gold = 1, level = 1 }, players:load("p").state)
  end)

  it("is the table as it was changed if an update gives true", function()
    local record = assert(game.server():update("p", returning(true)))
    assert.same({ { gold = 1, level = 1 }, record.state }, { record.state, game.stored("p") })
  end)

  it("is the new state if the old one is no table", function()
    assert(game.server():save({ entity_id = "n", state = 2 }))
    local players = server(function(number)
      return number + 1
    end)
    assert.equal(3, players:load("n").state)
    assert.is_true(players:update("n", function()
      return true
    end).state)
  end)
end)

for store in pairs(hosts.STORES) do
  describe("a compatible migration on " .. store .. " #drivers", function()
    local game = games.on(store)
    local COMPATIBLE = { add_level, compatible = true }

    local function server(...)
      return game.server({ duration = 3, autosave = 600 }, { migrations = ... and { ... } })
    end

    before_each(function()
      assert(server():update("p", earn))
    end)

    it("lets a server without it load, update, save and hold the state, and runs once", function()
      local new, old = server(COMPATIBLE), server()
      assert(new:update("p", earn))
      assert(old:update("p", earn))
      local record = assert(old:load("p"))
      earn(record.state)
      assert(old:save(record))
      local lease = game.join(old, "p")
      assert(lease:once("receipt", earn))
      earn(lease.state)
      assert(lease:release())
      assert.same({ { gold = 6, level = 1 }, 2 }, { new:load("p").state, game.header("p").schema })
    end)

    it("keeps its schema through a trade on a server without it", function()
      local new, old, host = server(COMPATIBLE), server()
      assert(old:update("q", earn) and new:update("p", earn) and new:update("q", earn))
      local p, q = game.join(old, "p"), game.join(old, "q")
      p.state.gold, q.state.gold = 0, 4
      assert(host:save_together({ p, q }))
      assert(host:stop())
      assert.same(
        { { gold = 0, level = 1 }, { gold = 4, level = 1 } },
        { new:load("p").state, new:load("q").state }
      )
    end)

    it(
      "lets a server without it take a player over",
      hosts.attended(function()
        local lease = game.join(server(COMPATIBLE), "p")
        assert(lease:save())
        lease.state.gold = 25
        assert.same({ gold = 25, level = 1 }, assert(server():acquire("p")).state)
      end)
    )

    it("does not excuse another migration that a server lacks", function()
      assert(server():update("q", earn))
      assert(game.join(server(to_coins, COMPATIBLE), "p"):release())
      assert(game.join(server(COMPATIBLE, to_coins), "q"):release())
      for _, refused in ipairs({ { server():load("p") }, { server(COMPATIBLE):acquire("q") } }) do
        local failure = expect.failure("invalid_operation", "schema 3", nil, refused[2], refused[3])
        assert.equal("newer_schema", failure.reason)
      end
      assert.same({ coins = 1, level = 1 }, assert(server(to_coins):load("p")).state)
    end)

    it("keeps its schema in a backup that a server without it makes and restores", function()
      local new, old = server(COMPATIBLE), game.server(nil, { backups = { every = 0 } })
      assert(new:update("p", earn))
      assert(old:update("p", earn))
      assert(old:restore("p", old:backups("p")[1]))
      assert.same({ gold = 3, level = 1 }, new:load("p").state)
    end)
  end)
end
