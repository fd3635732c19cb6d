-- What a follower does, on each store.
local expect = require("spec.support.expect")
local feeds = require("spec.support.feeds")
local fixtures = require("spec.support.fixtures")
local frame = require("tributary.core").frame
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local attended, eventually, set = hosts.attended, fixtures.eventually, feeds.set

local QUICK = { interval = 0.02 }

local function named(more)
  return fixtures.merge({ name = "index", interval = 0.02, duration = 2 }, more)
end

for _, store_name in ipairs(feeds.STORES) do
  describe("a follower on " .. store_name .. " #drivers", function()
    local game, players, host, store, sink = games.on(store_name), nil, nil, nil, nil
    local ranges = store_name == "Cosmos" and 4 or 1

    local function await_shares(cosmos)
      local wanted = store_name == "Cosmos" and cosmos or "1"
      eventually(function()
        tributary.sleep(0.05)
        local counts, free = feeds.shares(store, "index")
        return free == 0 and table.concat(counts, " ") == wanted
      end)
    end

    before_each(function()
      players, host = game.server()
      store, sink = host.services:get("snapshot_storage_provider"), feeds.sink()
      feeds.repartition(store_name, game.gateway, { count = ranges })
    end)

    it(
      "hands over changes in the background, in every process",
      attended(function()
        set(players, "old", 1)
        local other = feeds.sink()
        assert(players:follow(sink.handler, QUICK))
        assert(game.server():follow(other.handler, QUICK))
        set(players, "new", 2)
        eventually(function()
          return sink.gold.new and other.gold.new
        end)
        assert.same(
          { { new = 2 }, { new = 2 }, 1 },
          { sink.gold, other.gold, #store:streams({ entity_id = "new" }):all() }
        )
        assert.equal(2, #store:keys():all())
      end)
    )

    for kind, options in pairs({ ["an unnamed"] = {}, ["a named"] = { name = "index" } }) do
      it("catches " .. kind .. " one up when asked, long before its next poll", function()
        local expected = feeds.fill(players, 12, 1)
        local terms = fixtures.merge({ from = "beginning", interval = 600, page_size = 5 }, options)
        local follower = assert(players:follow(sink.handler, terms))
        assert(follower:caught_up())
        assert.same({ expected, 0 }, { sink.gold, follower:lag() })
        expected = feeds.fill(players, 12, 2)
        assert.equal(12, follower:lag())
        assert(follower:caught_up())
        assert.same({ expected, 24, 0 }, { sink.gold, sink.rows, follower:lag() })
        assert(follower:stop())
        assert(follower:stop())
        expect.failure("invalid_operation", "stopped", follower:caught_up())
        assert.equal("", game.log())
      end)
    end

    it("gives a handler that raises or fails the same rows again", function()
      local calls = 0
      local follower = assert(players:follow(function(rows)
        calls = calls + 1
        if calls <= 3 then
          rows[1].state.gold, rows[1] = -1, nil
          return calls == 1 and error("it broke") or calls == 2 and nil, "it is busy"
        end
        sink.handler(rows)
      end, named()))
      set(players, "ada", 1)
      assert(follower:caught_up())
      assert.same({ { ada = 1 }, 4 }, { sink.gold, calls })
      assert.matches(
        "error: the follower 'index' of GAME.WORLD.PLAYER.V1: .*it broke.*it is busy",
        game.log()
      )
    end)

    it("says why it has not caught up", function()
      local follower
      follower = assert(players:follow(function()
        follower:caught_up()
      end, QUICK))
      set(players, "ada", 1)
      eventually(function()
        local _, message, failure = follower:caught_up({ timeout = 0.3 })
        assert.equal("timeout", failure.code)
        return message:find("cannot wait for its own follower")
      end)
    end)

    it("logs a row that does not decode, and goes on", function()
      local follower = assert(players:follow(sink.handler, QUICK))
      game.plant("torn", "not a frame")
      set(players, "ada", 1)
      assert(follower:caught_up())
      assert.same({ ada = 1 }, sink.gold)
      assert.matches("passed over a row: corrupt: .*torn", game.log())
    end)

    it("goes on where its name stopped, whatever `from` says then", function()
      local follower = assert(players:follow(sink.handler, named()))
      set(players, "ada", 1)
      assert(follower:caught_up())
      assert(host:stop())
      expect.failure("invalid_operation", "stopped", follower:caught_up())

      players, sink = game.server(), feeds.sink()
      set(players, "bo", 2)
      assert(assert(players:follow(sink.handler, named({ from = "beginning" }))):caught_up())
      assert.same({ bo = 2 }, sink.gold)
      assert.equal("", game.log())
    end)

    it(
      "waits for its handler when it stops, and stores what that has handled",
      attended(function()
        local is_handling, has_handled
        local follower = assert(players:follow(function()
          is_handling = true
          tributary.sleep(0.1)
          has_handled = true
        end, named()))
        set(players, "ada", 1)
        eventually(function()
          return is_handling
        end)
        assert(follower:stop())
        assert.is_true(has_handled)
        assert(assert(players:follow(sink.handler, named())):caught_up())
        assert.equal(0, sink.rows)
      end)
    )

    for _, what in ipairs({ "follower", "host" }) do
      it("lets its handler stop the " .. what, function()
        local own, own_host = game.server()
        local follower, stopped
        assert(own:follow(sink.handler, QUICK))
        follower = assert(own:follow(function()
          stopped = (what == "host" and own_host or follower):stop()
        end, named()))
        set(players, "ada", 1)
        expect.failure("invalid_operation", "stopped", follower:caught_up())
        eventually(function()
          return stopped
        end)
        assert.same({}, (feeds.shares(store, "index")))
      end)
    end

    it(
      "catches up with another process although its stored position is never the last",
      attended(function()
        assert(players:follow(sink.handler, named()))
        await_shares("4")
        local other = assert(game.server():follow(sink.handler, named()))
        await_shares("2 2")
        -- As on a busy store, whenever the waiter looks, something follows.
        local source = other._worker.source
        local fetch, row = source.fetch, { key = players:stream("p1"):at(0) }
        function source.fetch(self, name, call, position, ...)
          if name == "read_feed" and call.context == "waiter" then
            return { rows = { row }, position = position, caught_up = true }
          end
          return fetch(self, name, call, position, ...)
        end
        local expected = feeds.fill(players, 12, 1)
        assert(other:caught_up({ context = "waiter" }))
        assert.same(expected, sink.gold)
      end)
    )

    it(
      "shares the ranges evenly, through a split, a merge and a stop",
      attended(function()
        local followers = {}
        for number = 1, 2 do
          followers[number] = assert(game.server():follow(sink.handler, named()))
        end
        await_shares("2 2")
        for gold, how in ipairs({ { split = 1 }, { split = 4 }, { merge = 1 } }) do
          feeds.repartition(store_name, game.gateway, how)
          local expected = feeds.fill(players, 20, gold)
          assert(followers[1 + gold % 2]:caught_up())
          assert.same(expected, sink.gold)
        end
        await_shares("3 3")
        assert(followers[1]:stop())
        local expected = feeds.fill(players, 20, 9)
        assert(followers[2]:caught_up())
        assert.same(expected, sink.gold)
        await_shares("6")
      end)
    )

    it(
      "waits in caught_up for a range that another process is slow with",
      attended(function()
        local may_go = false
        assert(players:follow(function(rows)
          eventually(function()
            return may_go
          end)
          sink.handler(rows)
        end, named()))
        await_shares("4")
        local other = assert(game.server():follow(sink.handler, named()))
        await_shares("2 2")
        local expected = feeds.fill(players, 20, 1)
        expect.failure("timeout", "", other:caught_up({ timeout = 0.3 }))
        assert.is_true(other:lag() > 0)
        may_go = true
        assert(other:caught_up())
        assert.same(expected, sink.gold)
      end)
    )

    it("waits in caught_up for an undecided trade, but not past its lease's duration", function()
      local function prepare(id, duration)
        local pending = { id = id, first = tostring(players:stream("ada")), epoch = "e1" }
        local lease = { holder = "dead", duration = duration, stamp = os.time() }
        game.plant(id, feeds.frame({ pending = pending, lease = lease }, 10, 15))
      end
      game.plant("ada", feeds.frame({ epoch = "e1" }, 10))
      local follower = assert(players:follow(sink.handler, named()))
      prepare("bo", 1)
      prepare("cy", 600)
      eventually(function()
        expect.failure("timeout", "", follower:caught_up({ timeout = 0.3 }))
        return sink.gold.bo and sink.gold.cy
      end)
      assert.same({ bo = 10, cy = 10 }, sink.gold)
      assert(follower:stop())

      game.plant(
        "ada",
        feeds.frame({ epoch = "e1", marks = { { id = "cy", others = { "x" } } } }, 5)
      )
      assert(assert(players:follow(sink.handler, named())):caught_up())
      assert.same({ ada = 5, bo = 10, cy = 15 }, sink.gold)
    end)

    it("keeps its positions in another store, and knows when they are not its own", function()
      local keeper = assert(tributary.open("sqlite::memory:"))
      local options = named({ checkpoints = keeper, filter = { entity_id = "ada" } })
      local keys = {}
      local follower = assert(store:follow(function(rows)
        keys[#keys + 1] = rows[1].key
      end, options))
      feeds.fill(players, 2, 1)
      set(players, "ada", 1)
      assert(follower:caught_up())
      assert.same({ { players:stream("ada"):at(0) }, 3 }, { keys, #store:keys():all() })

      local address = store_name == "Cosmos" and "cosmos:db/other" or "sqlite::memory:"
      local stranger =
        assert(tributary.open(address, { connection_string = game.gateway.connection_string }))
      local other = stranger.services:get("snapshot_storage_provider")
      local failure = expect.failure("invalid_operation", "new name", other:follow(error, options))
      assert.equal("foreign_position", failure.reason)
      assert(stranger:stop())
      assert(keeper:stop())
      expect.failure("invalid_operation", "stopped", follower:lag())
    end)

    it(
      "says so if its records are deleted under it, and starts again",
      attended(function()
        local follower = assert(players:follow(sink.handler, named({ from = "beginning" })))
        await_shares("4")
        for key in store:keys():each() do
          assert(store:delete(key))
        end
        eventually(function()
          return game.log():find("warn: the records of the follower 'index' were deleted")
        end)
        local expected = feeds.fill(players, 8, 1)
        assert(follower:caught_up())
        assert.same(expected, sink.gold)
      end)
    )

    it("knows records that were copied along from another kind of store", function()
      local address = store_name == "Cosmos" and "sqlite::memory:" or "cosmos:db/other"
      local origin = assert(tributary.open(address, {
        connection_string = game.gateway.connection_string,
        types = { { name = games.PLAYER, history = false } },
      }))
      assert(assert(origin:states(games.PLAYER):follow(error, named())):stop())
      local source = fixtures.store_of(origin)
      for key in source:keys():each() do
        assert(store:write(key, source:read(key)))
      end
      assert(origin:stop())
      local failure =
        expect.failure("invalid_operation", "new name", players:follow(error, named()))
      assert.equal("foreign_position", failure.reason)
    end)

    it("calls a record corrupt whose cuts do not divide its span", function()
      assert(assert(players:follow(error, named())):stop())
      for _, cuts in ipairs({
        "[]",
        '{"a":1}',
        "[1]",
        '["00"]',
        '["FF"]',
        '["2","1"]',
        '["1","10"]',
        '["1x"]',
      }) do
        for key in store:keys():each() do
          local envelope = assert(store:read(key))
          local state =
            { encoding = frame.PLAIN, bytes = ('{"position":"","cuts":%s}'):format(cuts) }
          local data = frame.write(frame.read(envelope.data).header, state)
          assert(store:write(key, { data = data, data_content_type = envelope.data_content_type }))
        end
        expect.failure("corrupt", "is damaged", players:follow(error, named()))
      end
    end)

    it("raises for misuse, and has then stored nothing", function()
      for text, options in pairs({
        ["name must be"] = { name = "a|b" },
        ["need a name"] = { checkpoints = host },
        ["excludes continuation"] = { name = "a", continuation = "b" },
        ["interval must be"] = { name = "a", interval = 0 },
        ["from must be"] = { name = "a", from = -1 },
      }) do
        expect.misuse(text, function()
          players:follow(print, options)
        end)
      end
      assert.same({}, store:keys():all())
    end)
  end)
end
