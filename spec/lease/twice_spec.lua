local expect = require("spec.support.expect")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local function grant(player)
  player.gold = player.gold + 100
end

describe("a call that raises in a game's own coroutine inside a task", function()
  local game = games.on("Cosmos")
  local host, a, b

  -- Afterwards it gives the background, and a save, the chance to store what was queued.
  local function after_raising(call, put_back)
    local players
    players, host = game.server()
    a, b = game.join(players, "a"), game.join(players, "b")
    assert.is_false((coroutine.resume(coroutine.create(call))))
    put_back()
    tributary.sleep(0.1)
    assert(a:save())
  end

  it(
    "has sent no gift",
    hosts.attended(function()
      after_raising(function()
        a.state.gold = -10
        a:send("c", 10)
      end, function()
        a.state.gold = 0
      end)
      assert.same({ 0, false }, { game.stored("a").gold, game.payload("c") ~= nil })
    end)
  )

  it(
    "has queued no trade",
    hosts.attended(function()
      after_raising(function()
        a.state.gold, b.state.gold = -10, 10
        host:save_together({ a, b })
      end, function()
        a.state.gold, b.state.gold = 0, 0
      end)
      assert.same({ 0, 0 }, { game.stored("a").gold, game.stored("b").gold })
    end)
  )

  it(
    "has granted nothing, and released nothing",
    hosts.attended(function()
      after_raising(function()
        a:once("receipt", grant)
      end, function()
        assert.is_false((coroutine.resume(coroutine.create(b.release), b)))
      end)
      assert.same({ 0, true }, { game.stored("a").gold, b:is_held() })
    end)
  )
end)

local CALLS = {
  ["host:stop"] = function(host)
    return host:stop()
  end,
  ["lease:save"] = function(_, lease)
    return lease:save()
  end,
  ["lease:release"] = function(_, lease)
    return lease:release()
  end,
}

for _, store in ipairs({ "Cosmos", "SQLite" }) do
  for name, call in pairs(CALLS) do
    describe(name .. " on " .. store, function()
      local game = games.on(store)
      local players, host, loop

      before_each(function()
        players, host = game.server()
        loop = tributary.loop()
      end)

      after_each(function()
        loop:close()
      end)

      -- Each grants 100 gold, and then calls `inside(lease)`, whose result is the function's.
      local PLACES = {
        once = function(states, inside)
          local lease = game.join(states, "p")
          lease:once("receipt", function(player)
            grant(player)
            return inside(lease)
          end)
          return lease
        end,
        on_message = function(states, inside)
          local is_offered = false
          assert(states:send("p", 100, { operation_id = "receipt" }))
          local lease = game.join(states, "p", {
            on_message = function(held)
              grant(held.state)
              is_offered = true
              return inside(held)
            end,
          })
          games.eventually(function()
            return is_offered or not game.header("p").mail
          end)
          return lease
        end,
      }

      for place, pay in pairs(PLACES) do
        -- The next server is given the same receipt.
        local function expect_one_payment()
          assert(loop:spawn(host.stop, host):wait())
          loop
            :spawn(function()
              assert(pay(game.server(), function() end):release())
            end)
            :wait()
          assert.equal(100, game.stored("p").gold)
        end

        it("raises inside " .. place .. ", and has done nothing", function()
          local returned, raised
          local lease = loop
            :spawn(pay, players, function(held)
              returned, raised = pcall(call, host, held)
            end)
            :wait()
          assert.same(
            { false, "invalid_operation" },
            { returned, type(raised) == "table" and raised.code }
          )
          assert.same({ true, true }, { lease:is_held(), players:acquire("q") ~= nil })
          assert(loop:spawn(lease.save, lease):wait())
          expect_one_payment()
        end)

        for verb, agrees in pairs({ agrees = true, declines = false }) do
          it(("waits in another task for %s that %s"):format(place, verb), function()
            local task
            loop
              :spawn(pay, players, function(lease)
                task = loop:spawn(call, host, lease)
                return agrees
              end)
              :wait()
            assert(task:wait({ timeout = 15 }))
            assert.equal(agrees and 100 or 0, game.stored("p").gold)
            expect_one_payment()
          end)
        end
      end
    end)
  end
end

describe("once #drivers", function()
  local game = games.on("SQLite")

  it("undoes a change behind __pairs and __newindex", function()
    local lease, coins = game.join(game.server(), "p"), { silver = 5 }
    lease.state.wallet = setmetatable({}, {
      __index = coins,
      __newindex = coins,
      __pairs = function()
        return next, coins
      end,
    })
    assert.is_false((lease:once("receipt", function(player)
      player.wallet.silver, player.wallet.copper = 0, 500
      return false
    end)))
    assert(lease:save())
    assert.same({ { silver = 5 }, { silver = 5 } }, { coins, game.stored("p").wallet })
  end)

  it("names the limit that an operation id is past", function()
    local lease = game.join(game.server(), "p")
    local function too_long()
      lease:once(("x"):rep(257), grant)
    end
    expect.misuse("256 bytes", too_long)
    assert.not_matches("not string", select(2, pcall(too_long)))
  end)
end)
