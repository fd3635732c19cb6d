local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local guilds = require("spec.support.guilds")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local attended = hosts.attended

for store in pairs(hosts.STORES) do
  describe("transact on " .. store .. " #drivers", function()
    local game = games.on(store)
    local a, ada

    local function spec(name, fn)
      it(name, function()
        a = guilds.server(game)
        ada = game.join(a.players, "ada", { on_message = games.take_gold })
        fn()
      end)
    end

    local function expect_untouched()
      assert.same({ 0, 100, true }, { ada.state.gold, a.bank(), ada:is_held() })
      assert(a.withdraw(ada, 1))
      assert.same({ 1, 99 }, { game.stored("ada").gold, a.bank() })
    end

    spec("stores a lease and a ref together, and leaves the ref free", function()
      assert.is_true(a.withdraw(ada, 30))
      assert.same({ 30, 30, 70 }, { ada.state.gold, game.stored("ada").gold, a.bank() })
      assert.is_nil(a.guilds:held("red"))
      assert.equal(70, guilds.server(game).guilds:acquire("red").state.gold)
    end)

    spec(
      "takes a ref that this host holds for that lease, and the same entity only once",
      function()
        local guild = assert(a.guilds:acquire("red"))
        assert(
          a.host:transact({ a.players:ref("ada"), a.red, ada }, function(_, player, bank, again)
            assert.same(
              { true, true },
              { player == ada.state and again == player, bank == guild.state }
            )
            player.gold, bank.gold = 5, 95
          end)
        )
        assert.same({ 5, 95, true }, { game.stored("ada").gold, a.bank(), guild:is_held() })
      end
    )

    spec(
      "undoes a function that declines, fails, raises, calls the store or spoils a state",
      function()
        local state, own = ada.state, {}
        local function transact(ending)
          return a.host:transact({ ada, a.red }, function(tx, player, guild)
            player.gold, guild.gold = 50, 50
            tx:send(a.players:ref("bo"), 1)
            return ending(guild, tx)
          end)
        end
        assert.same(
          { false, "no" },
          { transact(function()
            return false, "no"
          end) }
        )
        expect.failure(
          "invalid_operation",
          "why",
          transact(function()
            return nil, "why"
          end)
        )
        expect.propagates(own, function()
          transact(function()
            error(own)
          end)
        end)
        expect.failure(
          "argument",
          "junk",
          transact(function(guild)
            guild.junk = print
          end)
        )
        expect.failure(
          "too_large",
          "16 KiB",
          transact(function(_, tx)
            tx:send(ada, ("x"):rep(20000))
          end)
        )
        expect.raised("invalid_operation", "inside", function()
          transact(function()
            return a.host:stop()
          end)
        end)
        expect.raised("invalid_operation", "tx:send", function()
          transact(function()
            return a.players:send("bo", 1)
          end)
        end)
        expect.misuse("in place", function()
          transact(function()
            return { gold = 5 }
          end)
        end)
        assert.equal(state, ada.state)
        assert.is_nil(game.payload("bo"))
        expect_untouched()
      end
    )

    spec("leaves no record of a ref when it declines", function()
      assert.is_false(a.host:transact({ a.players:ref("bo") }, function()
        return false
      end))
      games.eventually(function()
        return not game.payload("bo")
      end)
    end)

    spec("never takes a player from a living server", function()
      local b = guilds.server(game)
      local failure = expect.failure("conflict", "lease", b.withdraw(b.players:ref("ada"), 5))
      assert.equal("leased", failure.reason)
      expect_untouched()
    end)

    spec("refuses a lease that has ended, and a ref with neither state nor default", function()
      local players, host = game.open({ leases = games.QUIET })
      expect.failure("not_found", "no default", host:transact({ players:ref("bo") }, error))
      assert(ada:release())
      assert.equal(
        "released",
        expect.failure("conflict", "ended", a.host:transact({ ada }, error)).reason
      )
    end)

    spec("is a repeat if any participant remembers the id", function()
      local options = { operation_id = "request-1" }
      assert(a.withdraw(ada, 30, options))
      assert.is_true(a.host:transact({ ada }, error, options))
      assert.is_true(ada:once("request-1", error))
      local b = guilds.server(game)
      assert.is_true(b.host:transact({ b.players:ref("bo"), b.red }, error, options))
      assert.is_false((a.withdraw(ada, 1000, { operation_id = "request-2" })))
      assert(a.withdraw(ada, 5, { operation_id = "request-2" }))
      assert.same({ 35, 65 }, { game.stored("ada").gold, a.bank() })
      assert(b.guilds:acquire("red"))
      assert.is_true(a.host:transact({ a.players:ref("ada"), a.red }, error, options))
    end)

    spec("delivers several messages to each participant, and to others, in order", function()
      local bo = game.join(a.players, "bo")
      assert(a.host:transact({ ada, bo, a.players:ref("cy") }, function(tx)
        for _, id in ipairs({ "ada", "bo", "cy", "di" }) do
          for number = 1, 3 do
            assert(tx:send(a.players:ref(id), number))
          end
        end
      end))
      assert(ada:poll() and bo:release())
      assert.equal(6, ada.state.gold)
      for _, id in ipairs({ "bo", "cy", "di" }) do
        local got = {}
        assert(game
          .join(a.players, id, {
            on_message = function(_, number)
              got[#got + 1] = number
            end,
          })
          :poll())
        assert.same({ 1, 2, 3 }, got, id)
      end
    end)

    spec("puts all back, and keeps the lease, if a recipient must exist and does not", function()
      ada.state.unsaved = true
      local failure = expect.failure(
        "not_found",
        "nobody",
        a.host:transact({ ada, a.red }, function(tx, ...)
          tx:send(a.players:ref("bo"), 1)
          tx:send(a.players:ref("nobody"), 1, { must_exist = true })
          return guilds.withdraw(30)(tx, ...)
        end, { operation_id = "request-1" })
      )
      assert.same({ "recipient" }, { failure.reason, game.payload("nobody"), game.payload("bo") })
      assert.same({ gold = 0, unsaved = true }, ada.state)
      assert(a.withdraw(ada, 0, { operation_id = "request-1" }))
      assert.is_true(game.stored("ada").unsaved)
      expect_untouched()
    end)

    spec("sends nothing to an erased player with must_exist, by any call", function()
      local options = { must_exist = true }
      assert(game.join(a.players, "bo"):release())
      assert(a.players:send("bo", 1, options) and ada:send(a.players:ref("bo"), 2, options))
      assert(a.players:send("ada", 0, options))
      assert.not_matches("must_exist", game.payload("bo"))
      assert(a.host:erase("bo"))
      expect.failure("not_found", "bo", a.players:send("bo", 1, options))
      ada.state.gold = -2
      expect.failure("not_found", "bo", ada:send("bo", 2, options))
      ada.state.gold = 0
      assert.is_nil(game.payload("bo"))
      expect_untouched()
    end)

    spec("sends a gift to another type", function()
      ada.state.gold = -7
      assert(ada:send(a.red, 7))
      local guild = assert(a.guilds:acquire("red", { on_message = games.take_gold }))
      assert(guild:poll())
      assert.same({ -7, 107 }, { game.stored("ada").gold, a.bank() })
    end)

    spec(
      "keeps a value that the game has outside the state, through a commit and an abort",
      function()
        local purse = 3
        local bo = game.join(a.players, "bo", {
          before_save = function(lease)
            lease.state.gold = purse
          end,
          after_change = function(lease)
            purse = lease.state.gold
          end,
        })
        assert(a.withdraw(bo, 30))
        expect.failure(
          "not_found",
          "nobody",
          a.host:transact({ bo, a.red }, function(tx, ...)
            tx:send(a.players:ref("nobody"), 1, { must_exist = true })
            return guilds.withdraw(10)(tx, ...)
          end)
        )
        assert(bo:release())
        assert.same({ 33, 33, 70 }, { purse, game.stored("bo").gold, a.bank() })
      end
    )

    spec("keeps such a value through a purchase and a message too", function()
      local purse = 3
      local bo = game.join(a.players, "bo", {
        before_save = function(lease)
          lease.state = { gold = purse }
        end,
        after_change = function(lease)
          purse = lease.state.gold
        end,
        on_message = games.take_gold,
      })
      assert(bo:once("receipt", function(state)
        state.gold = state.gold + 10
      end))
      assert.same({ 13, 13 }, { purse, game.stored("bo").gold })

      purse = purse + 100
      assert(a.players:send("bo", 1000))
      assert(bo:poll())
      assert(bo:release())
      assert.same({ 1113, 1113 }, { purse, game.stored("bo").gold })
    end)

    spec("refuses a new table from once's function, unless that has changed the state", function()
      local gold = ada.state.gold
      expect.raised("invalid_operation", "change the state in place", function()
        ada:once("receipt", function(state)
          return { gold = state.gold + 5 }
        end)
      end)
      assert(ada:once("receipt", function(state)
        state.gold = state.gold + 5
        return { "an item that was granted" }
      end))
      assert.equal(gold + 5, game.stored("ada").gold)
    end)

    spec("ignores what the game does to a ref's table afterwards", function()
      local kept
      assert(a.host:transact({ a.red }, function(_, guild)
        kept = guild
      end))
      kept.gold = 1e6
      expect_untouched()
    end)

    spec("holds fifty participants, and refuses misuse before it does anything", function()
      local refs = {}
      for number = 1, 50 do
        refs[number] = a.guilds:ref("g" .. number)
      end
      assert(a.host:transact(refs, function(_, ...)
        select(50, ...).gold = 50
      end))
      assert.equal(50, a.guilds:load("g50").state.gold)
      refs[51] = ada
      local stranger, kept = guilds.server(game).red, nil
      for text, participants in pairs({
        ["not 51"] = refs,
        ["not 0"] = {},
        ["a lease or a ref"] = { ada, "red" },
        ["not nil"] = { ada, nil, a.red },
        ["another host"] = { ada, stranger },
      }) do
        expect.misuse(text, function()
          a.host:transact(participants, error)
        end)
      end
      assert(a.host:transact({ ada }, function(tx)
        kept = tx
      end))
      expect.misuse("had returned", function()
        kept:send(ada, 1)
      end)
      expect.failure("argument", "entity", a.host:transact({ ada, a.guilds:ref("a|b") }, error))
      expect_untouched()
    end)

    it("migrates a ref, and backs it up", function()
      local old = guilds.server(game)
      assert(old.host:transact({ old.red }, function(_, guild)
        guild.gold = 21
      end))
      local new = guilds.server(game, nil, {
        backups = { every = 3600, keep = 2 },
        migrations = {
          function(guild)
            guild.gold = guild.gold * 2
          end,
        },
      })
      assert(new.withdraw(new.players:ref("bo"), 2))
      assert(new.withdraw(new.players:ref("bo"), 2))
      assert.equal(38, new.bank())
      games.eventually(function()
        return new.guilds:backups("red")[1]
      end)
      local failure =
        expect.failure("invalid_operation", "schema", old.host:transact({ old.red }, error))
      assert.equal("newer_schema", failure.reason)
    end)

    it(
      "serves many tasks on several servers, in any order, beside updates and a newcomer",
      attended(function()
        local functions, servers = {}, {}
        for number = 1, 3 do
          local server = guilds.server(game)
          local lease = game.join(server.players, "p" .. number)
          local blue = server.guilds:ref("blue")
          servers[number] = server
          for task = 1, 30 do
            functions[#functions + 1] = function()
              local from, to = server.red, blue
              if task % 2 == 0 then
                from, to = to, from
              end
              return server.host:transact({ from, lease, to }, function(_, giver, player, taker)
                giver.gold, player.gold, taker.gold =
                  giver.gold - 2, player.gold + 1, taker.gold + 1
              end)
            end
          end
        end
        functions[#functions + 1] = function()
          tributary.sleep(0.02)
          return servers[1].guilds:update("red", function(guild)
            guild.gold = guild.gold + 1000
            return guild
          end, { max_attempts = 100 })
        end
        assert(tributary.all(functions, { concurrency = #functions }))
        for number = 1, 3 do
          assert.equal(30, game.stored("p" .. number).gold)
        end
        assert.equal(1055, servers[2].guilds:acquire("red").state.gold)
        assert.same({ 55, "" }, { servers[3].guilds:load("blue").state.gold, game.log() })
        assert.same({}, game.lost)
      end)
    )
  end)
end

describe("transact", function()
  it("takes its refs in the same order under every locale", function()
    local provider, order = hosts.custom_provider(), {}
    local watched = setmetatable({}, { __index = provider })
    function watched.read(_, key)
      order[#order + 1] = order[#order] ~= key.stream.entity_id and key.stream.entity_id or nil
      return provider:read(key)
    end
    local host = hosts.on_provider(watched, { guilds.GUILD })
    local states = host:states(guilds.GUILD.name)
    fixtures.in_turkish(function()
      assert(host:transact({ states:ref("blue"), states:ref("Red") }, function() end))
    end)
    assert.same({ "Red", "blue" }, { order[1], order[2] })
  end)
end)
