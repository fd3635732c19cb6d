local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local function expect_unsaved(stopped, message, failure)
  assert.same({ nil, "unsaved" }, { stopped, failure and failure.reason }, message)
  return failure
end

describe("host:stop #drivers", function()
  local game = games.on("Cosmos")
  local gateway = game.gateway

  local function stop_through(host, end_fault)
    fixtures.together(function()
      assert(host:stop({ timeout = 30 }))
    end, function()
      tributary.sleep(1)
      end_fault()
    end)
  end

  for fault, rule in pairs({
    ["a region that takes no writes"] = { status = 403, headers = { ["x-ms-substatus"] = 3 } },
    ["449s"] = { status = 449 },
  }) do
    it("outlasts " .. fault .. ", and saves", function()
      local players, host = game.server()
      game.join(players, "p").state.gold = 7
      gateway:chaos({ seed = 1, rate = 1, rules = { rule } })
      stop_through(host, function()
        gateway:chaos()
      end)
      assert.same({ 7, {} }, { game.stored("p").gold, game.lost, game.header("p").lease })
    end)
  end

  it("outlasts a store that cannot be reached, and saves", function()
    local types = { { name = games.PLAYER, history = false, leases = games.QUIET } }
    local host = assert(tributary.open("sqlite::memory:", { types = types, logger = game.logger }))
    local rig = tributary.rig(host)
    local other = rig:second_server()
    game.join(host:states(games.PLAYER), "p").state = { gold = 7 }
    rig:outage(true)
    stop_through(host, function()
      rig:outage(false)
    end)
    assert.equal(7, other:states(games.PLAYER):load("p").state.gold)
    assert(other:stop())
  end)

  it("uses its whole timeout, says what it dropped, and says so again", function()
    local players, host = game.server()
    game.join(players, "p").state.gold = 7
    gateway:chaos({ seed = 1, rate = 1, rules = { { status = 449 } } })
    local started = tributary.now()
    local failure = expect_unsaved(host:stop({ timeout = 1 }))
    assert.is_true(tributary.now() - started >= 0.8)
    gateway:chaos()
    assert.equal(failure.message, expect_unsaved(host:stop()).message)
    assert.equal("released unsaved", game.ending("p"))
  end)

  it("outlasts a provider that raises, and saves", function()
    local provider, is_raising = hosts.custom_provider(), false
    local raising = setmetatable({}, { __index = provider })
    function raising.write(_, ...)
      assert(not is_raising, "on purpose")
      return provider:write(...)
    end
    local types = { { name = games.PLAYER, history = false, leases = games.QUIET } }
    local host = hosts.on_provider(raising, types)
    game.join(host:states(games.PLAYER), "p").state = { gold = 7 }
    is_raising = true
    stop_through(host, function()
      is_raising = false
    end)
    assert.equal(7, hosts.on_provider(provider, types):states(games.PLAYER):load("p").state.gold)
  end)

  it("does not call a state lost while its save may yet land", function()
    local players, host = game.server()
    game.join(players, "p").state.gold = 7
    gateway:script({ method = "PUT", delay = 0.6 })
    assert.equal("outcome_unknown", expect_unsaved(host:stop({ timeout = 0.2 })).code)
    game.await_gold("p", 7)
  end)

  it("says that a state changed after it was captured", function()
    local players, host = game.server()
    local lease = game.join(players, "p")
    lease.state.gold = 1
    gateway:requests()
    gateway:script({ method = "PUT", delay = 0.5 })
    fixtures.together(function()
      expect_unsaved(host:stop())
    end, function()
      game.await_requests("PUT", 1)
      lease.state.gold = 2
    end)
    expect_unsaved(host:stop())
    assert.equal(1, game.stored("p").gold)
  end)

  it("leaves no lease of an acquire that is in flight", function()
    local players, host = game.server()
    assert(players:update("p", games.new_player))
    gateway:requests()
    gateway:script({ method = "PUT", trickle = 0.5 })
    fixtures.together(function()
      assert.is_nil((players:acquire("p")))
    end, function()
      game.await_requests("PUT", 1)
      assert(host:stop())
      assert.is_nil(game.header("p").lease)
    end)
    assert(game.server():acquire("p", { timeout = 10 }))
  end)

  it("does not wait for an acquire that waits for a holder, and takes its request back", function()
    local holder = game.join(game.server(), "p", { blocking = true })
    local players, host = game.server()
    fixtures.together(function()
      assert.not_equal("timeout", select(3, players:acquire("p", { timeout = 10 })).code)
    end, function()
      games.eventually(function()
        return game.header("p").lease.request
      end)
      assert(host:stop())
      assert.is_nil(game.header("p").lease.request)
    end)
    assert.same({ true, true }, { holder:save(), holder:is_held() })
  end)

  for what, case in pairs({
    ["two trades of one player"] = { trades = { "ab", "ac" } },
    ["trades of players with backups"] = { trades = { "ab", "bc", "ca" }, backups = { every = 0 } },
  }) do
    it(
      "logs nothing just after " .. what,
      hosts.attended(function()
        local players, host = game.server(nil, { backups = case.backups })
        local leases = {}
        for _, id in ipairs({ "a", "b", "c" }) do
          leases[id] = game.join(players, id)
        end
        gateway:configure({ latency = 0.01 })
        for _, ids in ipairs(case.trades) do
          local from, to = leases[ids:sub(1, 1)], leases[ids:sub(2, 2)]
          from.state.gold, to.state.gold = from.state.gold - 1, to.state.gold + 1
          assert(host:save_together({ from, to }))
        end
        assert(host:stop())
        tributary.sleep(0.1)
        assert.equal("", game.log())
      end)
    )
  end
end)
