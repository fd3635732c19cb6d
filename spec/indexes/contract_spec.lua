-- What a search finds. writers_spec.lua has the other half of the contract: what keeps it true.
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local indexes = require("spec.support.indexes")
local pages = require("spec.support.pages")
local ranged = require("spec.support.ranged")
local tributary = require("tributary")

local ids, put = indexes.ids, indexes.put

local CAST = {
  ada = { score = 300, guild = "red", banned = false },
  bo = { score = 200, guild = "blue", banned = true },
  cy = { score = 100.5, guild = "red", banned = false },
  di = { score = -7 },
  ed = { guild = "red" },
  flo = { level = 1 },
}

local function ids_in(rows)
  local found = {}
  for position, row in ipairs(rows) do
    found[position] = row.entity_id
  end
  return found
end

for _, store in ipairs({ "Cosmos", "SQLite" }) do
  describe("a search on " .. store .. " #drivers", function()
    local servers, players, host = hosts.servers(store), nil, nil

    local function open(more)
      return servers.open(
        fixtures.merge({ indexes = indexes.by("score", "guild", "banned") }, more)
      )
    end

    local function repartition(how)
      if store == "Cosmos" then
        ranged.change(servers.gateway, fixtures.merge({ container = "saves" }, how))
      end
    end

    before_each(function()
      players, host = open()
      repartition({ count = 3 })
    end)

    it("finds nothing in a store that has never had a value", function()
      assert.same({ {} }, { players:find({ order_by = "score" }):page() })
      assert.equal(0, players:count({ where = { guild = "red" } }))
    end)

    it("finds and counts by each kind of condition", function()
      put(players, CAST)
      for expected, where in pairs({
        ["ada bo cy di ed"] = {},
        ["ada cy ed"] = { guild = "red" },
        ["ada cy"] = { banned = false },
        ["bo"] = { banned = true },
        ["ada"] = { score = { above = 200 } },
        ["ada bo"] = { score = { at_least = 200.0 } },
        ["cy di"] = { score = { below = 200 } },
        ["bo cy di"] = { score = { at_most = 200 } },
        ["bo cy"] = { score = { above = -7, at_least = -100, below = 300, at_most = 1000 } },
        ["cy"] = { guild = { above = "blue" }, score = { below = 300 }, banned = false },
        ["di"] = { score = -7 },
        [""] = { score = { above = 250, below = 150 } },
      }) do
        assert.equal(expected, ids(players, { where = where }))
        assert.equal(select(2, expected:gsub("%S+", "")), players:count({ where = where }))
      end
    end)

    it("sorts, and leaves out an entity without that value", function()
      put(players, CAST)
      assert.equal("di cy bo ada", ids(players, { order_by = "score" }))
      assert.equal("ada bo", ids(players, { order_by = "score", descending = true, limit = 2 }))
      assert.equal("", ids(players, { order_by = "score", limit = 0 }))
      assert.same(
        { { entity_id = "ada", values = CAST.ada }, { entity_id = "cy", values = CAST.cy } },
        players:find({ where = { guild = "red" }, order_by = "score", descending = true }):all()
      )
      assert.equal(2, #assert(players:find({ where = { guild = "red" }, limit = 2 }):all()))
    end)

    it("sorts booleans, then numbers, then strings, and compares only within a type", function()
      local ladder = { false, true, -1e300, -1e16, -1.5, 0, 5e-324, 0.1, 1, 2 ^ 53 - 1, 1e18 }
      for _, text in ipairs({ "", "0", "Z", "a", "a\0", "a\1", "ab", "é", ("é"):rep(128) }) do
        ladder[#ladder + 1] = text
      end
      local emoji, wide_a = "\240\159\152\128", "\239\188\161" -- U+1F600 is before U+FF21 in UTF-16
      table.insert(ladder, emoji)
      table.insert(ladder, wide_a)
      for position = #ladder, 1, -1 do
        put(players, { ["p" .. position] = { score = ladder[position] } })
      end
      local found = {}
      for row in players:find({ order_by = "score" }):each() do
        found[#found + 1] = row.values.score
      end
      assert.same(ladder, found)
      for position, value in ipairs(ladder) do
        assert.equal("p" .. position, ids(players, { where = { score = value } }))
      end
      assert.equal("p22", ids(players, { where = { score = { above = emoji } } }))
      assert.equal("", ids(players, { where = { score = { above = wide_a } } }))
      assert.equal("p6", ids(players, { where = { score = -0.0 } }))
      assert.equal("p3 p4 p5", ids(players, { where = { score = { below = 0 } } }))
      assert.equal("p10 p11", ids(players, { where = { score = { above = 1 } } }))
      assert.equal("p12 p13", ids(players, { where = { score = { below = "Z" } } }))
      assert.equal("", ids(players, { where = { score = { above = 1, below = "Z" } } }))
    end)

    it("gives a whole number as an integer, and takes null for no value", function()
      put(players, { ada = { score = 5.0, guild = tributary.json.null } })
      assert.equal('{"score":5}', tributary.json.encode(players:find():next().values))
    end)

    it("keeps a value that a user typed a value", function()
      local typed = { '" OR 1=1 --', "' OR ''='", "%", "@brook", '\\"]', "{documentdb}" }
      for position, guild in ipairs(typed) do
        put(players, { [position .. '"\\'] = { guild = guild } })
      end
      for position, guild in ipairs(typed) do
        assert.equal(
          position .. '"\\',
          ids(players, { where = { guild = guild }, order_by = "guild" })
        )
      end
      for _, value in ipairs({ ("x"):rep(257), "\255", 0 / 0, math.huge }) do
        expect.failure("argument", "guild", players:find({ where = { guild = value } }):page())
        expect.failure(
          "argument",
          "guild",
          players:count({ where = { guild = { below = value } } })
        )
      end
    end)

    it("keeps to its own brook, name and reducers hash", function()
      put(players, { ada = CAST.ada })
      for _, other in ipairs({
        { brook_name = "GAME.OTHER" },
        { name = "GAME.WORLD.PLAYER.V2" },
        { reducers_hash = "9F2C" },
      }) do
        local others = open(other)
        put(others, { bo = CAST.bo })
        assert.equal("bo", ids(others, { order_by = "score" }))
      end
      assert.equal("ada", ids(players))
    end)

    it("raises for a query that is wrong", function()
      for text, query in pairs({
        ["unknown index name 'level'"] = { where = { level = 1 } },
        ["unknown index name 'rank'"] = { order_by = "rank" },
        ["unknown option 'over'"] = { where = { score = { over = 1 } } },
        ["unknown option 'sort'"] = { sort = "score" },
        ["limit, order_by, page_size, session_token, timeout, upkeep, where"] = {
          orderby = "score",
        },
        ["has none of above"] = { where = { score = {} } },
        ["a string or a number, not boolean"] = { where = { banned = { above = false } } },
        ["not function"] = { where = { score = print } },
        ["descending needs order_by"] = { descending = true },
        ["limit must be"] = { limit = -1 },
      }) do
        expect.misuse(text, function()
          players:find(query)
        end)
      end
      expect.misuse("unknown option 'limit'", function()
        players:count({ limit = 1 })
      end)
      expect.misuse("has no indexes", function()
        servers.open({}):find()
      end)
      expect.misuse("letters, digits and underscores", function()
        host.services:get("snapshot_storage_provider"):find(
          { brook_name = "", snapshot_storage_name = "", reducers_hash = "" },
          { order_by = 'a"] OR c["b' }
        )
      end)
    end)

    describe("in pages", function()
      local hosts_in_turn

      before_each(function()
        for number = 1, 14 do
          local guild = number % 2 == 0 and "red" or "blue"
          put(players, { ["p" .. number] = { score = math.floor(number / 3), guild = guild } })
        end
        hosts_in_turn = { players, (open()) }
      end)

      local function finder(query)
        return function(options)
          table.insert(hosts_in_turn, table.remove(hosts_in_turn, 1))
          return hosts_in_turn[1]:find(query, options)
        end
      end

      it("resumes on another host, also among ties", function()
        for _, case in ipairs({
          { 14, {} },
          { 7, { where = { guild = "red" } } },
          { 14, { order_by = "score" } },
          {
            6,
            {
              where = { guild = "red", score = { above = 0 } },
              order_by = "score",
              descending = true,
            },
          },
          { 9, { order_by = "score", descending = true, limit = 9 } },
          { 14, { order_by = "score", limit = 50 } },
        }) do
          local whole = assert(players:find(case[2]):all())
          assert.equal(case[1], #whole)
          assert.same(whole, pages.drain(finder(case[2]), 4))
        end
      end)

      it("resumes across splits and merges", function()
        for _, query in ipairs({ {}, { order_by = "score" }, { order_by = "score", limit = 14 } }) do
          local turns = 0
          local rows = pages.drain(finder(query), 3, function()
            turns = turns + 1
            repartition(turns % 2 == 1 and { split = 2 } or { merge = 1 })
          end)
          local found = {}
          for position, row in ipairs(rows) do
            found[position] = tonumber(row.entity_id:sub(2))
            assert.equal(
              math.floor((query.order_by and position or found[position]) / 3),
              row.values.score
            )
          end
          assert.same(ranged.sequence(1, 14), ranged.sorted(found))
        end
      end)

      it("with a limit neither misses nor repeats a tie, when a range splits", function()
        repartition({ count = 1 })
        for number = 15, 40 do
          put(players, { ["p" .. number] = { score = number % 2 } })
        end
        for _, query in ipairs({ { order_by = "score", limit = 100 }, { limit = 100 } }) do
          local found = ids_in(pages.drain(finder(query), 10, function()
            repartition({ split = 1 })
          end))
          table.sort(found)
          assert.equal(ids(players), table.concat(found, " "))
        end
      end)

      it("with a limit keeps its place while players above it join or leave", function()
        local top = { order_by = "score", descending = true, limit = 100 }
        local whole = assert(players:find(top):all())
        local joined = pages.drain(finder(top), 4, function(rows)
          put(players, { ["new" .. #rows] = { score = 100 } })
        end)
        assert.same(whole, joined)
        whole = assert(players:find(top):all())
        local left = pages.drain(finder(top), 4, function(rows)
          assert(players:delete(rows[#rows].entity_id))
        end)
        assert.same(whole, left)
      end)

      it("takes its options in the query too", function()
        local first, continuation = players:find({ order_by = "score", page_size = 2 }):page()
        local rest = players:find({ order_by = "score", continuation = continuation }):all()
        assert.same({ 2, 12 }, { #first, #rest })
      end)

      it("neither misses nor repeats a member who is saved meanwhile", function()
        local found = ids_in(pages.drain(finder({ where = { guild = "red" } }), 2, function(rows)
          put(players, { [rows[1].entity_id] = { guild = "red", score = #rows } })
        end))
        table.sort(found)
        assert.equal("p10 p12 p14 p2 p4 p6 p8", table.concat(found, " "))
      end)

      it("refuses a continuation that is damaged, or another query's", function()
        local red = { where = { guild = "red" } }
        local _, continuation = players:find(red, { page_size = 2 }):page()
        local function refused(states, query, text)
          local cursor = states:find(query, { continuation = text })
          assert.equal("continuation", expect.failure("argument", "", cursor:page()).reason)
        end
        refused(players, { where = { guild = "blue" } }, continuation)
        refused(players, { where = red.where, order_by = "score" }, continuation)
        refused(players, { where = red.where, limit = 3 }, continuation)
        refused(open({ reducers_hash = "9F2C" }), red, continuation)
        for _, text in ipairs({ "", "2", "\0\255", continuation:sub(1, -3), continuation .. "AAAA" }) do
          refused(players, red, text)
        end
      end)

      it("cannot be led outside its query by a forged continuation", function()
        local _, blue = players:find({ where = { guild = "blue" } }, { page_size = 1 }):page()
        local _, low = players:find({ order_by = "score" }, { page_size = 1 }):page()
        for _, query in ipairs({
          { where = { guild = "red" } },
          { where = { score = { at_least = 3 } }, order_by = "score" },
          { where = { score = { at_most = 1 } }, order_by = "score", descending = true },
          { where = { guild = "red" }, order_by = "score", limit = 3 },
        }) do
          local allowed = " " .. ids(players, { where = query.where }) .. " "
          for _, position in ipairs({
            "",
            "2",
            "4",
            "-1",
            "0:\0",
            "-9:\0",
            ("9"):rep(400) .. ":\0",
            "\255",
            pages.position_in(blue),
            pages.position_in(low),
          }) do
            local forged = pages.forging(position, function()
              return players:find(query, { page_size = 1 }):page()
            end)
            local rows, _, failure = players:find(query, { continuation = forged }):all()
            assert.equal("argument", failure and failure.code or "argument")
            assert.is_true(#(rows or {}) <= (query.limit or 14))
            for _, row in ipairs(rows or {}) do
              assert.matches(" " .. row.entity_id .. " ", allowed, 1, true)
            end
          end
        end
      end)
    end)
  end)
end

describe("the type option indexes", function()
  it("raises where it is wrong", function()
    for text, more in pairs({
      ["need history = false"] = { history = true, reducers_hash = "9F2C" },
      ["at most 8"] = { indexes = indexes.by("a", "b", "c", "d", "e", "f", "g", "h", "i") },
      ["letters, digits and underscores"] = { indexes = indexes.by("high score") },
      ["indexes.score must be a function"] = { indexes = { score = "score" } },
    }) do
      local definition = { name = "A.B.C.V1", history = false, indexes = indexes.by("score") }
      expect.misuse(text, function()
        tributary.open("sqlite::memory:", { types = { fixtures.merge(definition, more) } })
      end)
    end
  end)

  it("needs a provider that can search", function()
    local definition = { name = "A.B.C.V1", history = false, indexes = indexes.by("score") }
    local players = hosts.on_provider(hosts.custom_provider(), { definition }):states("A.B.C.V1")
    put(players, { ada = { score = 1 } })
    expect.raised("invalid_operation", "needs `find`", function()
      players:count()
    end)
  end)

  it("works behind a rig", function()
    local definition = { name = "A.B.C.V1", history = false, indexes = indexes.by("score") }
    local host = assert(tributary.open("sqlite::memory:", { types = { definition } }))
    local players, rig = host:states("A.B.C.V1"), tributary.rig(host)
    put(players, { ada = { score = 1 }, bo = { score = 2 } })
    assert.equal(2, #pages.drain(function(options)
      return players:find({}, options)
    end, 1))
    rig:outage(true)
    expect.failure("unavailable", "outage", players:find():page())
    expect.failure("unavailable", "outage", players:count())
    assert(host:stop())
  end)
end)
