local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local YEAR = 365 * 86400

local function set(gold)
  return function()
    return { gold = gold }
  end
end

local function at(offset, fn)
  local time = os.time
  rawset(os, "time", function()
    return time() + offset
  end)
  local returned, problem = pcall(fn)
  rawset(os, "time", time)
  assert(returned, problem)
end

for store in pairs(hosts.STORES) do
  describe("backups on " .. store .. " #drivers", function()
    local game = games.on(store)

    local function golds(players)
      local found = {}
      for position, time in ipairs(assert(players:backups("p"))) do
        found[position] = assert(players:load("p", { backup = time })).state.gold
      end
      return found
    end

    it("are made on demand, of what a lease has in memory, and read by any later time", function()
      local players = game.server()
      expect.absent(players:backup("p"))
      game.join(players, "p").state.gold = 4
      local time = assert(players:backup("p"))
      assert.same(
        { entity_id = "p", state = { gold = 4 }, modified_at = time },
        players:load("p", { backup = time + 50 })
      )
      expect.failure("not_found", "no backup", players:load("p", { backup = time - 1 }))
    end)

    it("let a restore be undone, with the play that its holder had not saved", function()
      local players =
        game.server(fixtures.merge(games.QUIET, { notify = true }), { backups = true })
      local lease = game.join(players, "p")
      assert(lease:once("receipt", function(state)
        state.gold = 0
      end))
      lease.state.gold = 9
      assert.equal(0, assert(players:restore("p", os.time() + 10)).state.gold)
      assert.equal("handed_over", game.ending("p"))
      assert.equal(9, assert(players:restore("p", math.huge)).state.gold)
      assert.same({ "receipt" }, game.header("p").operations)
    end)

    it("mend a record whose frame is damaged", function()
      local players = game.server(nil, { backups = true })
      assert(players:update("p", set(3), { operation_id = "receipt" }))
      game.plant("p", game.payload("p"):sub(1, 30))
      assert(players:restore("p", math.huge))
      assert.equal(3, players:update("p", error, { operation_id = "receipt" }).state.gold)
    end)

    it("keep the one that a restore has used", function()
      local players = game.server(nil, { backups = { keep = 1 } })
      assert(players:update("p", set(1)) and players:update("p", set(2)))
      assert(players:restore("p", os.time()))
      assert.same({ 1, 2 }, golds(players))
    end)

    it("are made for a player who changes only by trades", function()
      local players, host = game.server(nil, { backups = { every = 0 } })
      local a, b = game.join(players, "a"), game.join(players, "p")
      b.state.gold = 5
      assert(host:save_together({ a, b }) and b:save())
      assert.same({ 5 }, golds(players))
    end)

    it("are spared with the types that an erase names", function()
      local ledger = { name = "GAME.SHOP.LEDGER.V1", history = false, backups = true }
      local players, host = game.server(nil, { backups = true }, ledger)
      assert(players:update("p", set(1)) and host:states(ledger.name):update("p", set(2)))
      expect.misuse("unknown type", function()
        host:erase("p", { except = { "GAME.SHOP.LEDGR.V1" } })
      end)
      assert.equal(1, host:erase("p", { except = { ledger.name } }))
      assert.same({ {}, { 2 } }, { golds(players), golds(host:states(ledger.name)) })
    end)
  end)
end

describe("backups", function()
  local game = games.on("SQLite")

  it("go on after one was made under a clock that is a year ahead", function()
    local players = game.server(nil, { backups = { keep = 2 } })
    for gold, offset in ipairs({ YEAR, 0, 60, 3700 }) do
      at(offset, function()
        assert(players:update("p", set(gold)))
      end)
    end
    local times = players:backups("p")
    assert.same({ 2, 2, 4 }, {
      #times,
      players:load("p", { backup = times[1] }).state.gold,
      players:load("p", { backup = times[2] }).state.gold,
    })
  end)

  it("are found again when their list is lost, and then keep to `keep`", function()
    local players, store = game.server(nil, { backups = { every = 0, keep = 2 } }), game.place("p")
    assert(players:update("p", set(1)) and players:update("p", set(2)))
    local times, stream =
      players:backups("p"), tributary.parse_stream_key(tostring(players:stream("p")) .. "~backups")
    assert(store:delete(stream:at(0)))
    assert.same(times, players:backups("p"))
    assert(players:update("p", set(3)))
    assert.same({ 0, times[2], players:backups("p")[2] }, store:versions(stream))
  end)

  it("lose none that is listed when the list cannot be written", function()
    local provider = hosts.custom_provider()
    local definition = { name = games.PLAYER, history = false, backups = { every = 0, keep = 1 } }
    local players, write =
      hosts.on_provider(provider, { definition }):states(games.PLAYER), provider.write
    assert(players:update("p", set(1)))
    function provider.write(self, key, ...)
      if key.version == 0 and key.stream.reducers_hash == "~backups" then
        return tributary.failure("unavailable", "the disk is full")
      end
      return write(self, key, ...)
    end
    assert(players:update("p", set(2)))
    assert.equal(1, assert(players:load("p", { backup = players:backups("p")[1] })).state.gold)
  end)
end)

describe("a delete", function()
  it("on Cosmos counts a state whose key is too long to have backups", function()
    local gateway = require("spec.support.gateway").start()
    finally(function()
      gateway:stop()
    end)
    local host =
      hosts.STORES.Cosmos(gateway)({ { name = games.PLAYER, history = false } }, fixtures.logger())
    local players = host:states(games.PLAYER)
    local id = ("x"):rep(2045 - #tostring(players:stream("")))
    assert(players:update(id, set(1)))
    assert.same({ 1 }, { players:delete(id) })
    host:stop()
  end)

  it("keeps a trade whole although a stale read shows no record", function()
    local provider = hosts.custom_provider()
    local function open(leases)
      local definition =
        { name = games.PLAYER, history = false, leases = leases, default = games.new_player }
      local host = hosts.on_provider(provider, { definition })
      return host:states(games.PLAYER), host
    end
    local players, host = open(true)
    local a, b =
      assert(players:acquire("a", { blocking = true })),
      assert(players:acquire("b", { blocking = true }))
    b.state.gold = 5
    assert(host:save_together({ a, b }))
    local read = provider.read
    function provider.read()
      provider.read = read
    end
    assert.equal(1, open(false):delete("a"))
    assert.equal(5, players:load("b").state.gold)
  end)
end)
