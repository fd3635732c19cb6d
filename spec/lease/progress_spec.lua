local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local attended, eventually = hosts.attended, games.eventually

describe("a server that is flooded with its own work", function()
  local game = games.on("Cosmos")
  local busy, idle, players

  before_each(function()
    busy, idle = tributary.loop({ max_in_flight = 8 }), tributary.loop()
    players = game.server({ duration = 3, autosave = 600 })
    busy:spawn(game.join, players, "p"):wait().state.gold = 25
  end)

  after_each(function()
    game.gateway:configure({ latency = false, budget = false })
    busy:close()
    idle:close()
  end)

  local function send_to_others(count)
    for number = 1, count do
      busy:spawn(players.send, players, "other-" .. number, 1)
    end
  end

  local function expect_handover(step_options)
    local newcomers = game.server()
    local joining = idle:spawn(newcomers.acquire, newcomers, "p")
    eventually(function()
      busy:step(0, step_options)
      idle:step(0)
      return joining:done()
    end)
    assert.equal(25, assert(joining:result()).state.gold)
    eventually(function()
      busy:step(0, step_options)
      return game.lost.p
    end)
    assert.equal("handed_over", game.lost.p)
  end

  it("hands a player over while its calls wait for slots", function()
    game.gateway:configure({ latency = 0.1 })
    send_to_others(300)
    expect_handover()
  end)

  it("hands a player over while its calls wait for their throttled turns", function()
    game.gateway:configure({ budget = { requests = 10, seconds = 0.1 } })
    send_to_others(600)
    expect_handover()
  end)

  it("hands a player over while its tasks use up each step's budget", function()
    for _ = 1, 200 do
      busy:spawn(function()
        for _ = 1, 1000 do
          local busy_until = tributary.now() + 0.0002
          repeat
          until tributary.now() >= busy_until
          if not tributary.sleep(0) then
            return
          end
        end
      end)
    end
    expect_handover({ budget = 0.002 })
  end)
end)

describe("a player who gets 40 messages a second #drivers", function()
  local game = games.on("Cosmos")

  it(
    "is handed over with every change, and each message counts once",
    attended(function()
      local first, second = game.server({ duration = 3, autosave = 600 }), game.server()
      local senders, options, jobs, sent = game.server(), { on_message = games.take_gold }, {}, {}
      game.gateway:configure({ latency = 0.005 })
      for _, id in ipairs({ "p", "q", "r" }) do
        local lease, is_over = game.join(first, id, options), false
        sent[id] = 0
        jobs[#jobs + 1] = function()
          while not is_over and sent[id] < 600 do
            local due = tributary.now() + 0.025
            assert(senders:send(id, 1))
            sent[id] = sent[id] + 1
            tributary.sleep(math.max(due - tributary.now(), 0))
          end
        end
        jobs[#jobs + 1] = function()
          tributary.sleep(0.2)
          local granted, message = lease:once("receipt", function(player)
            player.sword = true
          end, { timeout = 10 })
          lease.state.level = 2
          local moved = second:acquire(id, { on_message = games.take_gold, timeout = 20 })
          is_over = true
          assert(granted, message)
          assert.same({ true, 2 }, { moved.state.sword, moved.state.level })
          assert.equal("handed_over", game.ending(id))
        end
      end
      assert(tributary.all(jobs))
      for id, count in pairs(sent) do
        assert(second:held(id):poll())
        assert.equal(count, game.stored(id).gold)
      end
    end)
  )
end)

describe("upkeep #drivers", function()
  local game = games.on("Cosmos")

  it(
    "goes on after an outage, although the logger raises",
    attended(function()
      game.logger = tributary.logger(error, "debug")
      local players, leases = game.server({ duration = 0.3, autosave = 0.05 }), {}
      for _, id in ipairs({ "p", "q", "r" }) do
        leases[id] = game.join(players, id)
      end
      game.gateway:chaos(games.OUTAGE)
      tributary.sleep(0.8)
      game.gateway:chaos()
      for id, lease in pairs(leases) do
        lease.state.gold = 7
        game.await_gold(id, 7)
      end
    end)
  )

  it(
    "goes on although the callbacks and the logger all raise",
    attended(function()
      game.logger = tributary.logger(error, "debug")
      local players, other = game.server({ duration = 3, autosave = 0.05 }), game.server()
      assert(other:send("p", 1))
      local staying = game.join(players, "p", { on_message = error })
      game.join(players, "q", { on_lost = error })
      assert(other:acquire("q"))
      staying.state.gold = 7
      game.await_gold("p", 7)
    end)
  )
end)

describe("a gift #drivers", function()
  local game = games.on("Cosmos")

  it(
    "arrives although its recipient logs in before it is committed, and both leases stand",
    attended(function()
      local players, other = game.server({ duration = 6 }), game.server({ duration = 6 })
      assert(other:update("q", games.new_player))
      local sender, recipient = game.join(players, "p"), nil
      game.gateway:requests()
      game.gateway:script({ method = "PUT", skip = 1, delay = 0.7 })
      fixtures.together(function()
        sender.state.gold = -10
        assert(sender:send("q", 10))
      end, function()
        game.await_requests("PUT", 2)
        recipient = game.join(other, "q", { on_message = games.take_gold })
      end)
      game.await_gold("q", 10)
      assert.same(
        { -10, true, true, {} },
        { game.stored("p").gold, sender:save(), recipient:save(), game.lost }
      )
    end)
  )
end)

describe("a holder that writes without a break #once", function()
  local game = games.on("Cosmos")

  it(
    "lets a gift in, and is handed over",
    attended(function()
      local leases, receipts = { duration = 3, autosave = 600 }, 0
      local busy = game.join(game.server(leases), "p", { on_message = games.take_gold })
      local giver, newcomer = game.join(game.server(leases), "q"), game.server(leases)
      game.gateway:configure({ latency = 0.05 })
      fixtures.together(function()
        while busy:is_held() and receipts < 2000 do
          receipts = receipts + 1
          assert(busy:once("receipt-" .. receipts, function(player)
            player.receipts = receipts
          end))
        end
      end, function()
        assert(giver:send("p", 7, { timeout = 10 }))
        game.await_gold("p", 7)
        assert.equal(assert(newcomer:acquire("p", { timeout = 10 })).state.receipts, receipts)
      end)
      game.gateway:configure({ latency = false })
      assert.equal("handed_over", game.ending("p"))
    end)
  )
end)

describe("a rolling deploy #drivers", function()
  local game = games.on("SQLite")

  it(
    "does not let an older server ask for a player who has just been migrated",
    attended(function()
      local old, new = game.server(), game.server(nil, { migrations = { fixtures.merge } })
      assert(old:update("p", games.new_player))
      local lease = game.join(new, "p")
      eventually(function()
        return game.header("p").schema == 2
      end)
      assert.equal("newer_schema", select(3, old:acquire("p")).reason)
      assert.is_true(lease:is_held())
    end)
  )

  it("does not cost a holder its player when a migration refuses", function()
    assert(game.join(game.server(), "p"):save())
    local new = game.server(
      nil,
      { migrations = {
        function()
          return false, "too old"
        end,
      } }
    )
    assert.matches("too old", select(2, new:acquire("p")))
    assert.is_nil(game.header("p").lease.request)
  end)

  it(
    "delivers a message that came while the state could not be stored, after the next save",
    function()
      local players = game.server()
      local lease = game.join(players, "p", { on_message = games.take_gold })
      lease.state.broken = print
      assert(players:send("p", 3))
      lease:poll()
      lease.state.broken = nil
      eventually(function()
        return lease:save() and game.stored("p").gold == 3
      end)
      assert.not_matches("on_message failed", game.log())
    end
  )
end)

describe("a holder that waits for another record #drivers", function()
  for what, more in pairs({ ["a gift's recipient"] = {}, ["its backups"] = { backups = true } }) do
    it(
      "is not taken for silent while it waits for " .. what,
      attended(function()
        local provider, slow_until = hosts.custom_provider(), 0
        local slow = setmetatable({}, { __index = provider })
        function slow.read(_, key, ...)
          if key.stream.entity_id == "other" or key.stream.reducers_hash:find("backups") then
            tributary.sleep(math.max(slow_until - tributary.now(), 0))
          end
          return provider:read(key, ...)
        end
        local leases = { duration = 2, autosave = 0.05 }
        local definition =
          { name = games.PLAYER, history = false, leases = leases, default = games.new_player }
        local types = { fixtures.merge(definition, more) }
        local host, newcomers = hosts.on_provider(slow, types), hosts.on_provider(provider, types)
        slow_until = tributary.now() + 3.5
        local lease = assert(host:states(games.PLAYER):acquire("p"))
        local results = assert(tributary.all({
          function()
            return more.backups or lease:send("other", 1)
          end,
          function()
            tributary.sleep(0.2)
            lease.state.gold = 25
            return newcomers:states(games.PLAYER):acquire("p")
          end,
        }))
        assert.equal(25, results[2].state.gold)
        assert(host:stop() and newcomers:stop())
      end)
    )
  end
end)
