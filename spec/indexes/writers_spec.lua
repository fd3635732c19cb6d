-- The other half of the contract: every way to change a state keeps its index values true.
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local frame = require("tributary.core").frame
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local indexes = require("spec.support.indexes")
local tributary = require("tributary")

local all, attended, ids, put = indexes.all, hosts.attended, indexes.ids, indexes.put

local BY_GOLD = { indexes = indexes.by("gold") }

for _, store in ipairs({ "Cosmos", "SQLite" }) do
  describe("the indexes on " .. store .. " #drivers", function()
    local game = games.on(store)

    local function plain(more)
      return game.open(fixtures.merge({ indexes = indexes.by("gold", "guild") }, more))
    end

    local function await_index(players, expected)
      games.eventually(function()
        return tributary.json.encode(all(players)) == tributary.json.encode(expected)
      end)
    end

    it("follow saves and updates, and not one that is refused", function()
      local players = plain()
      local record = assert(players:save({ entity_id = "p", state = { gold = 1, guild = "red" } }))
      assert.same({ p = { gold = 1, guild = "red" } }, all(players))
      put(players, { p = { gold = 2 } })
      record.state.gold = 99
      expect.failure("precondition_failed", "", players:save(record))
      expect.failure("conflict", "", players:save({ entity_id = "p", state = { gold = 99 } }))
      assert.same({ p = { gold = 2 } }, all(players))
      assert.equal("", ids(players, { where = { guild = "red" } }))
      assert.equal("", ids(players, { where = { gold = 1 } }))
      put(players, { p = { gold = 2, level = 5 } })
      assert.equal("p", ids(players, { where = { gold = 2 } }))
      put(players, { p = { level = 5 } })
      assert.equal(0, players:count())
    end)

    it("follow saves that go out side by side", function()
      local players, saves = plain({ compression = "zstd" }), {}
      for number = 1, 20 do
        saves[number] = function()
          local state = { gold = number, log = ("x"):rep(1000) }
          return players:save({ entity_id = "p" .. number % 10, state = state }) or false
        end
      end
      assert(tributary.all(saves))
      assert.equal(10, players:count())
      for id, values in pairs(all(players)) do
        assert.equal(players:load(id).state.gold, values.gold)
      end
    end)

    it("go with a delete and an erase", function()
      local players, host = plain({ backups = { every = 0 } })
      put(players, { a = { gold = 1 }, b = { gold = 2 }, c = { gold = 3 } })
      assert.equal(1, players:delete("a"))
      assert.equal(1, host:erase("b"))
      assert.same({ c = { gold = 3 } }, all(players))
      assert.equal(1, players:count({ where = { gold = { above = 0 } } }))
    end)

    it(
      "follow a lease, and outlast mail and a handover",
      attended(function()
        local quick = { duration = 0.6, autosave = 600 }
        local players, others = game.server(quick, BY_GOLD), game.server(quick, BY_GOLD)
        local lease = game.join(players, "p")
        assert(lease:once("order-1", function(player)
          player.gold = 5
        end))
        assert(game.server():send("p", 10)) -- by a program without the option
        assert.same({ p = { gold = 5 } }, all(players))
        lease.state.gold = 6
        local next_lease = game.join(others, "p")
        assert.same({ p = { gold = 6 } }, all(players))
        assert(next_lease:release())
        assert(game.join(players, "p", { on_message = games.take_gold }):poll())
        assert.same({ p = { gold = 16 } }, all(players))
      end)
    )

    it("have no entity that is only a mailbox", function()
      local players = game.server(nil, BY_GOLD)
      assert(players:send("p", 1))
      assert.equal(0, players:reindex())
      assert.equal(0, players:count())
    end)

    it(
      "follow a trade and a gift",
      attended(function()
        local players, host = game.server(nil, BY_GOLD)
        local a, b = game.join(players, "a"), game.join(players, "b")
        a.state.gold, b.state.gold = 7, -7
        assert(host:save_together({ a, b }))
        await_index(players, { a = { gold = 7 }, b = { gold = -7 } })
        a.state.gold = 4
        assert(a:send("b", 3))
        await_index(players, { a = { gold = 4 }, b = { gold = -7 } })
      end)
    )

    for _, is_committed in ipairs({ true, false }) do
      local verdict = is_committed and "forward" or "back"
      it("show a pending state only if it is rolled forward: " .. verdict, function()
        local players = game.server(nil, BY_GOLD)
        put(players, { a = { gold = 1 }, b = { gold = 2 } })
        local first, second = tostring(players:stream("a")), tostring(players:stream("b"))
        game.revise(
          "a",
          { epoch = "e", marks = is_committed and { { id = "t", others = { second } } } or nil }
        )
        local header = game.header("b")
        header.pending = { id = "t", first = first, epoch = "e" }
        local pending = { bytes = '{"gold":9}', encoding = frame.PLAIN }
        game.plant(
          "b",
          frame.write(tributary.json.encode(header), frame.read(game.payload("b")).state, pending)
        )
        assert.equal(1, players:reindex())
        assert.same({ gold = 2 }, all(players).b)
        assert.is_false(game.server():update("b", function() -- which settles it, and has no indexes
          return false
        end))
        assert.same({ gold = is_committed and 9 or 2 }, all(players).b)
      end)
    end

    it("never show a backup, and follow a restore of one from before they were added", function()
      local earlier, players = game.open({}), plain()
      put(earlier, { p = { gold = 1 } })
      local time = assert(earlier:backup("p"))
      put(players, { p = { gold = 2 } })
      assert(players:restore("p", time))
      assert.same({ p = { gold = 1 } }, all(players))
      assert.equal(2, #players:backups("p"))
      assert.equal(0, plain({ reducers_hash = "~backups" }):count())
    end)

    it("are dropped by a writer without the option, until a reindex", function()
      local players = plain()
      put(players, { p = { gold = 1 } })
      put(game.open({}), { p = { gold = 2 } })
      assert.same({}, all(players))
      assert.equal(1, players:reindex())
      assert.same({ p = { gold = 2 } }, all(players))
    end)

    it("are filled in from migrated states, which stay as they are stored", function()
      put(game.open({}), { a = { coins = 1 }, b = { coins = 2 }, c = {} })
      local players = plain({
        migrations = {
          function(player)
            return { gold = player.coins }
          end,
        },
      })
      assert.equal(2, players:reindex())
      assert.same({ a = { gold = 1 }, b = { gold = 2 } }, all(players))
      assert.equal('{"coins":1}', frame.read(game.payload("a")).state.bytes)
      assert.equal("{}", game.payload("c"))
      local etag = players:load("a").etag
      assert.equal(0, players:reindex())
      assert.equal(etag, players:load("a").etag)
    end)

    it("are replaced by a reindex when their functions have changed", function()
      put(plain(), { p = { gold = 1, guild = "red", level = 3 } })
      local players = plain({ indexes = indexes.by("gold", "level") })
      assert.equal(1, players:reindex({ blocking = true }))
      assert.same({ p = { gold = 1, level = 3 } }, all(players))
      assert.equal(0, plain():count({ where = { guild = "red" } }))
    end)

    it(
      "are filled in beside a holder, who keeps its lease and its changes",
      attended(function()
        put(game.server(), { p = { gold = 1 } })
        local players = game.server({ duration = 600, autosave = 600, notify = true }, BY_GOLD)
        local lease = game.join(players, "p")
        lease.state.gold = 2
        assert.equal(1, game.server(nil, BY_GOLD):reindex())
        assert.same({ p = { gold = 1 } }, all(players))
        assert(lease:save())
        assert.same({ p = { gold = 2 } }, all(players))
        assert.same({}, game.lost)
      end)
    )

    it("stop a reindex at a damaged state, unless it is told to pass over that", function()
      local players = plain()
      put(game.open({}), { good = { gold = 1 }, bad = { gold = 2 } })
      game.plant("bad", "not a frame")
      assert.equal("bad", expect.failure("corrupt", "", players:reindex()).entity_id)
      local passed = {}
      assert(players:reindex({
        on_corrupt = function(failure)
          passed[#passed + 1] = failure.entity_id
        end,
      }))
      assert.same({ { "bad" }, { good = { gold = 1 } } }, { passed, all(players) })
    end)

    it("leave out a frame whose values were damaged", function()
      local players, nine = plain(), {}
      for number = 1, 9 do
        nine["i" .. number] = number
      end
      for _, damaged in ipairs({
        { gold = {} },
        { ["a b"] = 1 },
        { gold = ("x"):rep(257) },
        nine,
        { 1 },
      }) do
        put(players, { p = { gold = 1 } })
        game.revise("p", { indexed = damaged })
        assert.same({}, all(players))
      end
    end)

    describe("with a function that fails", function()
      local PROBLEM = setmetatable({}, {
        __tostring = function()
          return "no guild"
        end,
      })
      local FAULTY = { indexes = indexes.by("gold") }
      function FAULTY.indexes.guild(player)
        return player.guild or error(PROBLEM)
      end

      it("store nothing", function()
        local players = plain(FAULTY)
        expect.propagates(PROBLEM, function()
          players:save({ entity_id = "p", state = { gold = 1 } })
        end)
        local unusable = { { "red" }, ("x"):rep(257) }
        unusable[3] = fixtures.has_integers and tonumber("9007199254740993") or nil
        for _, guild in ipairs(unusable) do
          local record = { entity_id = "p", state = { guild = guild } }
          assert.equal("invalid", expect.failure("argument", "guild", players:save(record)).reason)
        end
        expect.absent(players:load("p"))
      end)

      it("cost a leased state only that value, and say so once", function()
        local players = game.server(nil, FAULTY)
        local lease = game.join(players, "p")
        lease.state.gold = 5
        assert(lease:save())
        lease.state.gold, lease.state.guild = 6, ("x"):rep(257)
        assert(lease:release())
        assert.same({ p = { gold = 6 } }, all(players))
        assert.equal(6, players:load("p").state.gold)
        assert.same({
          "error: GAME.WORLD.PLAYER.V1: a state is left out of the index guild, since it raised: no guild",
        }, game.lines)
      end)
    end)
  end)
end

describe("a Cosmos document", function()
  local game = games.on("Cosmos")

  it("repeats the values of a state in `indexed`, and no other has that field", function()
    local players = game.open({ indexes = indexes.by("gold"), backups = true })
    put(players, { p = { gold = 1, log = ("x"):rep(100000) }, valueless = {} })
    put(game.open({ name = "A.B.C.V1" }), { bare = { indexed = { gold = 1 } } })
    local store, key = game.place("posing")
    assert(store:write(key, { data = game.payload("p"), data_content_type = "application/json" }))
    local found = {}
    for _, item in ipairs(game.gateway:items("db", "saves")) do
      found[item.snapshotPartitionKey .. item.id] = item.indexed
    end
    assert.same({ [tostring(players:stream("p")) .. "0"] = { gold = 1 } }, found)
  end)

  it("has room for them in the largest state that is accepted", function()
    local longest, functions = ("\1"):rep(256), {}
    for number = 1, 8 do
      functions["i" .. number] = function()
        return longest
      end
    end
    local players, fits, too_large = game.server(nil, { indexes = functions }), 1500000, 1572864
    while too_large - fits > 200 do
      local size = math.floor((fits + too_large) / 2)
      local _, _, failure = players:update("p", function()
        return { log = ("x"):rep(size) }
      end)
      assert.equal("too_large", failure and failure.code or "too_large")
      fits, too_large = failure and fits or size, failure and size or too_large
    end
    assert(game.join(players, "p"):release())
  end)
end)
