-- What happens while `transact` waits for the store. A gate holds its writes at an exact moment.
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local guilds = require("spec.support.guilds")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local attended, eventually = hosts.attended, games.eventually

describe("a transaction that is not decided #drivers", function()
  local provider, opened, a, ada, lost

  -- While its `gate` is a pattern, the server's writes that match wait, as on a frozen server.
  local function open()
    local server = {}
    local gated = setmetatable({}, { __index = provider })
    function gated.write(_, key, envelope, options)
      while server.gate and envelope.data:find(server.gate) do
        server.is_at_gate = true
        tributary.sleep(0.002)
      end
      return provider:write(key, envelope, options)
    end
    local player =
      { name = games.PLAYER, history = false, leases = games.QUIET, default = games.new_player }
    server.host = hosts.on_provider(gated, { player, guilds.GUILD })
    server.players, server.guilds =
      server.host:states(player.name), server.host:states(guilds.GUILD.name)
    opened[#opened + 1] = server
    return server
  end

  local function withdraw(server, lease, gold, options)
    return server.host:transact({ lease, server.guilds:ref("red") }, guilds.withdraw(gold), options)
  end

  local function gold_of(states, id)
    return states:load(id).state.gold
  end

  -- Ada withdraws 30. Each of `meanwhile` starts once the write with `gate` in it is held, and that goes on
  -- when the first of them has returned. It gives the results of each, packed.
  local function withdraw_while(gate, ...)
    local functions, first = {}, ...
    a.gate = gate
    for position, fn in ipairs({
      function()
        return withdraw(a, ada, 30, { operation_id = "w" })
      end,
      ...,
    }) do
      functions[position] = function()
        eventually(function()
          return position == 1 or a.is_at_gate
        end)
        local results = { fn() }
        a.gate = fn ~= first and a.gate or nil
        return results
      end
    end
    return assert(tributary.all(functions))
  end

  local PREPARE, COMMIT = '"pending"', '"marks"'

  local function erase_guild()
    return open().guilds:delete("red", { timeout = 0.6 })
  end

  local function spec(name, fn)
    it(
      name,
      attended(function()
        provider, opened, lost = hosts.custom_provider(), {}, {}
        a = open()
        ada = assert(a.players:acquire("ada", {
          on_message = games.take_gold,
          on_lost = function(_, reason, failure)
            lost = { reason, failure and failure.reason }
          end,
        }))
        ada.state.gold = 5 -- not saved
        fn()
        for _, server in ipairs(opened) do
          server.host:stop({ timeout = 2 })
        end
      end)
    )
  end

  for _, gate in ipairs({ PREPARE, COMMIT }) do
    spec("is undone, and keeps its lease, if its ref is lost before " .. gate, function()
      local results = withdraw_while(gate, erase_guild)
      assert.equal(
        "aborted",
        expect.failure(
          "conflict",
          "nothing was changed",
          results[1][1],
          results[1][2],
          results[1][3]
        ).reason
      )
      assert.same({ { gold = 5 }, true }, { ada.state, ada:is_held() })
      assert(withdraw(a, ada, 30, { operation_id = "w" }))
      assert.same({ 35, 70, {} }, { gold_of(a.players, "ada"), gold_of(a.guilds, "red"), lost })
    end)
  end

  spec("stores the earlier state, and ends the lease, if the game has built on it", function()
    local results = withdraw_while(PREPARE, function()
      ada.state.gold = ada.state.gold - 35
      return erase_guild()
    end)
    assert.equal("conflict", results[1][3].code)
    eventually(function()
      return lost[1]
    end)
    assert.same({ { "aborted", "unsaved" }, 0 }, { lost, ada.state.gold })
    assert.equal(5, open().players:acquire("ada", { timeout = 5 }).state.gold)
  end)

  spec("spares a participant that it did not change, however that plays on", function()
    local bo = assert(a.players:acquire("bo"))
    a.gate = PREPARE
    fixtures.together(function()
      local participants = { ada, a.guilds:ref("red"), a.players:ref("bo") }
      assert.equal("aborted", select(3, a.host:transact(participants, guilds.withdraw(30))).reason)
    end, function()
      eventually(function()
        return a.is_at_gate
      end)
      bo.state.gold = 1
      assert(erase_guild())
      a.gate = nil
    end)
    assert.same({ true, 1 }, { bo:save(), gold_of(a.players, "bo") })
  end)

  spec("is waited for by a delete", function()
    local results = withdraw_while(PREPARE, function()
      tributary.sleep(0.1)
    end, function()
      return open().guilds:delete("red")
    end)
    assert.same({ true, 1, 35 }, { results[1][1], results[3][1], gold_of(a.players, "ada") })
  end)

  spec("takes a trade that was built on it down too", function()
    local bo = assert(a.players:acquire("bo"))
    local results = withdraw_while(PREPARE, function()
      eventually(function()
        return bo.state.gold == 35
      end)
      return erase_guild()
    end, function()
      ada.state.gold, bo.state.gold = 0, 35
      return a.host:save_together({ ada, bo })
    end)
    assert.same({ "aborted", "aborted" }, { results[1][3].reason, results[3][3].reason })
    eventually(function()
      return lost[1]
    end)
    assert.same({ 5, 0 }, { gold_of(a.players, "ada"), gold_of(a.players, "bo") })
  end)

  spec("makes once, mail and the next transaction wait, so that an abort spares them", function()
    local function add(gold)
      return function(first, second)
        local player = second or first
        player.gold = player.gold + gold
      end
    end
    local results = withdraw_while(PREPARE, function()
      assert(a.players:send("ada", 100))
      tributary.sleep(0.05)
      assert.equal(35, ada.state.gold)
      return erase_guild()
    end, function()
      return ada:once("order", add(1000))
    end, function()
      return a.host:transact({ ada }, add(10000))
    end)
    assert.same({ "aborted", true, true }, { results[1][3].reason, results[3][1], results[4][1] })
    assert(ada:poll())
    assert.same({ 11105, {} }, { gold_of(a.players, "ada"), lost })
  end)

  spec("keeps what the game changes meanwhile, if it commits", function()
    local results = withdraw_while(COMMIT, function()
      ada.state.gold = ada.state.gold + 1
    end)
    assert.same({ true, 35 }, { results[1][1], gold_of(a.players, "ada") })
    assert(ada:release())
    assert.equal(36, gold_of(a.players, "ada"))
  end)

  spec("is waited for by a transaction and an update elsewhere", function()
    local b, c, d, is_open = open(), open(), open(), false
    local function after_it(value)
      return assert(value) and is_open
    end
    local results = withdraw_while(COMMIT, function()
      tributary.sleep(0.2)
      is_open = true
    end, function()
      return after_it(withdraw(b, b.players:ref("bo"), 1))
    end, function()
      tributary.sleep(0.05)
      return after_it(c.guilds:update("red", function(guild)
        guild.gold = guild.gold - 2
        return guild
      end, { max_attempts = 100 }))
    end)
    assert.same({ true, true, true }, { results[1][1], results[3][1], results[4][1] })
    assert.equal(67, d.guilds:acquire("red", { timeout = 1 }).state.gold)
  end)

  spec("loses its hold after two silent seconds, though each waiting call is shorter", function()
    local b, started = open(), tributary.now()
    local results = withdraw_while('"gold":70', function()
      eventually(function()
        return withdraw(b, b.players:ref("bo"), 1, { timeout = 0.3 })
      end)
      return tributary.now() - started
    end)
    assert.same({ "aborted", true }, { results[1][3].reason, results[2][1] >= 2 })
    assert.same({ 5, 99 }, { ada.state.gold, gold_of(b.guilds, "red") })
  end)

  spec("is finished by a stop", function()
    local results = withdraw_while(PREPARE, function()
      eventually(function()
        return not ada:is_held()
      end)
    end, function()
      return a.host:stop()
    end)
    assert.same({ true, true }, { results[1][1], results[3][1] })
    local b = open()
    assert.same(
      { 35, 70 },
      { gold_of(b.players, "ada"), b.guilds:acquire("red", { timeout = 1 }).state.gold }
    )
    expect.failure("invalid_operation", "stopped", a.host:transact({ a.guilds:ref("red") }, error))
  end)
end)

describe("a brief hold #drivers", function()
  local game = games.on("Cosmos")

  it("is not lost to one slow write", function()
    local a, b = guilds.server(game), guilds.server(game)
    local ada = game.join(a.players, "ada")
    assert(a.withdraw(ada, 0))
    assert(a.guilds:acquire("red"):release())
    game.gateway:requests()
    game.gateway:script({ method = "PUT", skip = 1, delay = 5 }) -- the first takes the hold
    fixtures.together(function()
      assert(a.withdraw(ada, 30))
    end, function()
      game.await_requests("PUT", 2)
      assert(b.withdraw(b.players:ref("bo"), 1))
    end)
    assert.equal(69, a.bank())
  end)
end)
