-- What a feed gives, on each store. follow_spec.lua has the other half of the contract.
local expect = require("spec.support.expect")
local feeds = require("spec.support.feeds")
local fixtures = require("spec.support.fixtures")
local frame = require("tributary.core").frame
local games = require("spec.support.game")
local positions = require("tributary.feed.position")
local Source = require("tributary.feed.source")
local tributary = require("tributary")

local drain, gold, set = feeds.drain, feeds.gold, feeds.set

local ACCOUNT = { name = "BANK.ACCOUNT.STATE.V1", history = true, reducers_hash = "9F2C" }

local function source_of(states)
  return Source.of_type(states._type)
end

for _, store_name in ipairs(feeds.STORES) do
  describe("changes on " .. store_name .. " #drivers", function()
    local game, players, host, store = games.on(store_name), nil, nil, nil

    local function repartition(how)
      feeds.repartition(store_name, game.gateway, how)
    end

    local function keys_in(rows)
      local keys = {}
      for position, row in ipairs(rows) do
        keys[position] = tostring(row.key)
      end
      table.sort(keys)
      return keys
    end

    before_each(function()
      players, host = game.server(nil, nil, ACCOUNT)
      store = host.services:get("snapshot_storage_provider")
      repartition({ count = 3 })
    end)

    it("starts now, at the call and not at the first page", function()
      set(players, "old", 1)
      local feed = players:changes()
      set(players, "new", 2)
      local rows = drain(feed)
      assert.is_number(rows[1].sequence)
      assert.same({ fixtures.merge(players:load("new"), { sequence = rows[1].sequence }) }, rows)
      assert.same({}, (drain(feed)))
      rows[1].state.gold = 3
      assert(players:save(rows[1]))
      assert.same({ new = 3 }, gold(drain(feed)))
    end)

    it("gives each latest state from the beginning, and no deleted one", function()
      local expected = feeds.fill(players, 25, 1)
      set(players, "p3", 7)
      assert(players:delete("p4"))
      expected.p3, expected.p4 = 7, nil
      local rows = drain(players:changes({ from = "beginning", page_size = 4 }))
      assert.same({ 24, expected }, { #rows, gold(rows) })
    end)

    it("starts at a time", function()
      set(players, "ada", 1)
      local written_at = players:load("ada").modified_at
      assert.same({ ada = 1 }, gold(drain(players:changes({ from = written_at }))))
      assert.same({}, gold(drain(players:changes({ from = written_at + 1 }))))
    end)

    it("resumes in another process, through writes, splits and merges", function()
      local expected, rows, continuation = feeds.fill(players, 30, 0), {}, nil
      local other, pages = game.server(), 0
      repeat
        local page
        page, continuation = assert(
          other:changes({ from = "beginning", continuation = continuation, page_size = 3 }):page()
        )
        assert.matches("^[%w_-]+$", continuation)
        for _, row in ipairs(page) do
          rows[#rows + 1] = row
        end
        pages = pages + 1
        if pages <= 4 then
          repartition(pages % 2 == 1 and { split = 1 } or { merge = 2 })
          expected["p" .. pages], expected["p" .. 31 - pages] = pages, pages
          set(players, "p" .. pages, pages)
          set(players, "p" .. 31 - pages, pages)
        end
      until not page[1]
      assert.same(expected, gold(rows))
    end)

    it("refuses a continuation that is damaged, another feed's, or forged to read more", function()
      local _, continuation = drain(players:changes())
      local function refuses(feed)
        assert.equal("continuation", expect.failure("argument", "", feed:page()).reason)
      end
      refuses(players:changes({ continuation = continuation:sub(1, -3) }))
      refuses(players:changes({ continuation = "" }))
      refuses(store:changes(nil, { continuation = continuation }))
      refuses(host:snapshots(ACCOUNT.name):changes({ continuation = continuation }))

      local source = source_of(players)
      local function forged(changes)
        local position = fixtures.merge(positions.decode(source, continuation), changes)
        return players:changes({ continuation = positions.encode(source, position) })
      end
      local entry = { etag = "e", sequence = 1, since = 1, patience = 1 }
      refuses(forged({ undecided = { [tostring(fixtures.stream():at(0))] = entry } }))
      refuses(forged({ undecided = { [tostring(players:stream("p"):at(0))] = { etag = 1 } } }))
      refuses(forged({ at = "99999999999999999999 1 0" }))
    end)

    it("raises for misuse, and fails for a filter that no key can match", function()
      expect.misuse('from must be "now"', function()
        players:changes({ from = "start" })
      end)
      expect.misuse("unknown option 'raw'", function()
        players:changes({ raw = true })
      end)
      expect.failure("argument", "", store:changes({ entity_id = "a|b" }):page())
    end)

    it("gives the store's envelopes, by filter, without the library's own records", function()
      local feed, raw = store:changes(), store:changes(nil, { raw = true })
      local filtered = store:changes({ entity_id = "acc-1" })
      local key = fixtures.stream():at(5)
      assert(store:write(key, { data = fixtures.every_byte(), data_content_type = "x/y" }))
      set(players, "ada", 1)
      local time = assert(players:backup("ada"))
      assert(players:send("nobody", "a record without a state"))
      for _, own in ipairs({ "TRIBUTARY.LEASES.SERVER", "TRIBUTARY.FOLLOWER" }) do
        assert(store:write(tributary.stream_key(own, own .. ".V1", "id", ""):at(0), { data = "" }))
      end

      local rows = drain(filtered)
      assert.same({ fixtures.merge(store:read(key), { sequence = rows[1].sequence }) }, rows)
      local ada = players:stream("ada")
      local backups = tributary.parse_stream_key(tostring(ada) .. "~backups")
      local shown = { { key = key }, { key = ada:at(0) } }
      assert.same(keys_in(shown), keys_in(drain(feed)))
      for _, more in ipairs({ backups:at(0), backups:at(time), players:stream("nobody"):at(0) }) do
        shown[#shown + 1] = { key = more }
      end
      assert.same(keys_in(shown), keys_in(drain(raw)))
    end)

    it("gives a history's highest version, in whatever order they are written", function()
      local accounts = host:snapshots(ACCOUNT.name)
      assert(accounts:save("a", 9, { gold = 9 }))
      assert(accounts:save("a", 2, { gold = 2 }))
      local feed = accounts:changes({ from = "beginning", page_size = 1 })
      local rows = drain(feed)
      assert.same(
        { fixtures.merge(accounts:load("a"), { entity_id = "a", sequence = rows[1].sequence }) },
        rows
      )
      assert(accounts:save("a", 5, { gold = 5 }))
      assert.same({}, (drain(feed)))
      assert(accounts:save("a", 9, { gold = 99 }, { overwrite = true }))
      rows[2] = drain(feed)[1]
      assert(accounts:save("a", 11, { gold = 11 }))
      assert(accounts:save("a", 10, { gold = 10 }))
      rows[3] = drain(feed)[1]
      assert.same({ 99, { a = 11 } }, { rows[2].state.gold, gold(rows) })
    end)

    it("passes over a leased record's write that changes no state", function()
      local feed, lease = players:changes(), game.join(players, "ada")
      assert(lease:save())
      assert.same({ ada = 0 }, gold(drain(feed)))
      for _ = 1, 2 do
        assert(game.server():send("ada", "mail"))
        assert.same({}, (drain(feed)))
      end
      lease.state.gold = 5
      assert(lease:save())
      assert.same({ ada = 5 }, gold(drain(feed)))
    end)

    it("stops at a row that does not decode, unless on_corrupt takes it", function()
      local seen = {}
      local strict = players:changes()
      local lenient = players:changes({
        on_corrupt = function(failure)
          seen[failure.entity_id] = failure.code
        end,
      })
      game.plant("torn", "not a frame")
      assert(store:write(players:stream("garbled"):at(0), { data = "{" }))
      set(players, "ada", 1)
      assert.same({ ada = 1 }, gold(drain(lenient)))
      assert.same({ torn = "corrupt", garbled = "corrupt" }, seen)

      local rows, page, _, failure = {}, {}, nil, nil
      while page do
        rows[#rows + 1] = page[1]
        page, _, failure = strict:page()
        assert.is_true(not page or page[1] ~= nil)
      end
      assert.equal("corrupt", failure.code)
      game.plant("torn", feeds.frame({}, 2))
      game.plant("garbled", feeds.frame({}, 3))
      assert.same(
        { ada = 1, torn = 2, garbled = 3 },
        fixtures.merge(gold(rows), gold(drain(strict)))
      )
    end)

    it("migrates a state, and never passes over one that a later program wrote", function()
      local feed = players:changes({ on_corrupt = error })
      local later = game.server(nil, {
        migrations = {
          function(state)
            state.gold = state.gold * 10
          end,
        },
      })
      set(players, "ada", 1)
      assert.same({ ada = 10 }, gold(drain(later:changes({ from = "beginning" }))))
      set(later, "ada", 2)
      assert.equal("newer_schema", expect.failure("invalid_operation", "", feed:page()).reason)
    end)

    it("takes a migration that raises as one that refuses, and names the entity", function()
      feeds.fill(players, 3, 1)
      set(players, "p2", 2)
      local function migrate(state)
        assert(state.gold ~= 2, "a bug")
      end
      local later, seen = game.server(nil, { migrations = { migrate } }), {}
      local lenient = later:changes({
        from = "beginning",
        on_corrupt = function(failure)
          seen[#seen + 1] = failure.entity_id
        end,
      })
      assert.same({ { p1 = 1, p3 = 1 }, { "p2" } }, { gold(drain(lenient)), seen })
      local strict = later:changes()
      set(players, "p1", 2)
      assert.matches(
        "p1.*a bug",
        expect.failure("invalid_operation", "migration", strict:page()).message
      )
    end)

    it("keeps a later program's schema on a history's row that is saved again", function()
      local function times_ten(state)
        state.gold = state.gold * 10
      end
      local migrations = { { times_ten, compatible = true } }
      local later = game.open(fixtures.merge({ migrations = migrations }, ACCOUNT))
      local accounts = host:snapshots(ACCOUNT.name)
      assert(later:save("a", 1, { gold = 7 }))
      assert(accounts:save("a", 2, drain(accounts:changes({ from = "beginning" }))[1].state))
      assert.same({ 2, 7 }, { later:load("a").version, later:load("a").state.gold })
    end)

    describe("with a trade under way", function()
      local function prepare(writes)
        local pending = { id = "t1", first = tostring(players:stream("ada")), epoch = "e1" }
        game.plant("bo", feeds.frame({ pending = pending, writes = writes }, 10, 15))
      end

      local function commit()
        local marks = { { id = "t1", others = { tostring(players:stream("bo")) } } }
        game.plant("ada", feeds.frame({ epoch = "e1", marks = marks, writes = 2 }, 5))
      end

      before_each(function()
        game.plant("ada", feeds.frame({ epoch = "e1" }, 10))
      end)

      it("shows the pending state once it is committed, with no write to its record", function()
        local feed = players:changes()
        prepare()
        local rows, continuation = drain(feed)
        assert.same({ bo = 10 }, gold(rows))
        commit()
        feed = game.server():changes({ continuation = continuation })
        for _, row in ipairs(drain(feed)) do
          rows[#rows + 1] = row
        end
        assert.same({ ada = 5, bo = 15 }, gold(rows))

        prepare(2) -- as mail leaves it
        rows[#rows + 1] = drain(feed)[1]
        set(players, "bo", 16)
        rows[#rows + 1] = drain(feed)[1]
        assert.same({ 5, 15, 16 }, { #rows, rows[4].state.gold, gold(rows).bo })
      end)

      it("shows both halves of one that was prepared before its start", function()
        prepare()
        local feed, whole = players:changes(), store:changes({ entity_id = "bo" })
        local rows, continuation = drain(players:changes())
        assert.same({}, rows)
        commit()
        assert.equal('{"gold":15}', frame.read(drain(whole)[1].data).state.bytes)
        assert.same(
          { ada = 5, bo = 15 },
          gold(drain(game.server():changes({ continuation = continuation })))
        )
        rows = drain(feed)
        commit() -- the mark again, as a stamp leaves it
        game.plant("bo", feeds.frame({ writes = 2 }, 15))
        for _, row in ipairs(drain(feed)) do
          rows[#rows + 1] = row
        end
        assert.same({ 4, { ada = 5, bo = 15 } }, { #rows, gold(rows) })
      end)

      it("tells a named follower of such a one whose first is of another type", function()
        local guild, sink = fixtures.stream(), feeds.sink()
        game.plant(
          "bo",
          feeds.frame({ pending = { id = "t1", first = tostring(guild), epoch = "e1" } }, 10, 15)
        )
        local follower = assert(players:follow(sink.handler, { name = "n" }))
        assert(follower:stop())
        local marks = { { id = "t1", others = { tostring(players:stream("bo")) } } }
        assert(store:write(guild:at(0), {
          data = feeds.frame({ epoch = "e1", marks = marks }, 5),
          data_content_type = "application/vnd.tributary.frame",
        }))
        assert(assert(players:follow(sink.handler, { name = "n" })):caught_up())
        assert.same({ bo = 15 }, sink.gold)
      end)

      it("stops looking for such ones five minutes after its start", function()
        for seconds, is_looking in pairs({ [200] = true, [400] = false }) do
          local _, continuation = drain(players:changes({ from = os.time() - seconds }))
          assert.equal(
            is_looking,
            positions.decode(source_of(players), continuation).started ~= nil
          )
        end
      end)

      it("never shows an aborted one, and stops asking", function()
        local feed, whole = players:changes({ timeout = 0.2 }), store:changes({ entity_id = "bo" })
        prepare()
        expect.failure("timeout", "transaction", feed:page())
        game.plant("ada", feeds.frame({ epoch = "e2" }, 10))
        local shown = frame.read(drain(whole)[1].data)
        assert.same({ '{"gold":10}' }, { shown.state.bytes, shown.pending })
        assert.same({ ada = 10, bo = 10 }, gold(drain(feed)))
        assert.same({}, positions.decode(source_of(players), select(2, feed:page())).undecided)
      end)

      it("spends nothing on one that was abandoned long ago, until its first is written", function()
        prepare()
        local source = source_of(players)
        local position = positions.decode(source, select(2, drain(players:changes())))
        position.undecided[tostring(players:stream("bo"):at(0))] = {
          etag = store:read(players:stream("bo"):at(0)).etag,
          sequence = 1,
          since = os.time() - 600,
          patience = 15,
          is_shown = true,
        }
        local options = { continuation = positions.encode(source, position) }
        local feed, reads = players:changes(options), spy.on(store._repository, "read")
        assert.same({}, (drain(feed)))
        assert.spy(reads).was.called(2)
        for _ = 1, 3 do
          assert.same({}, (drain(feed)))
        end
        assert.spy(reads).was.called(2)
        reads:revert()
        commit()
        assert.same({ ada = 5, bo = 15 }, gold(drain(feed)))
      end)

      it("gives the store's feed a frame with the committed state", function()
        local feed = store:changes({ entity_id = "bo" })
        prepare()
        commit()
        local row = drain(feed)[1]
        assert(store:write(players:stream("cy"):at(0), row))
        assert.same({ 15 }, { players:load("cy").state.gold, frame.read(row.data).pending })
      end)
    end)
  end)
end
