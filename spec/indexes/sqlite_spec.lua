-- What only SQLite has: tables that come with the first value, and searches that go in steps.
local expect = require("spec.support.expect")
local frame = require("tributary.core").frame
local indexes = require("spec.support.indexes")
local pages = require("spec.support.pages")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local PLAYER = { name = "A.B.C.V1", history = false, indexes = indexes.by("score", "guild", "odd") }

describe("a SQLite file", function()
  it("gets its index tables with its first value, and keeps nothing of an erased entity", function()
    local path = shell.folder() .. "/game.db"
    local function after(change, sql)
      local host = assert(tributary.open("sqlite:" .. path, { types = { PLAYER } }))
      change(host:states(PLAYER.name))
      assert(host:stop())
      return shell.check(shell.plain(shell.command("sqlite3", path, sql)))
    end
    assert.equal(
      "snapshots\n",
      after(function(players)
        indexes.put(players, { p = { level = 1 } })
        assert.equal(0, players:count())
      end, "SELECT name FROM sqlite_master WHERE type != 'index'")
    )
    local rows =
      "SELECT (SELECT count(*) FROM indexed_entities), count(*) FROM index_keys; PRAGMA user_version"
    assert.equal(
      "1|3\n1\n",
      after(function(players)
        indexes.put(players, { p = { score = 1, guild = "red" } })
      end, rows)
    )
    assert.equal(
      "0|0\n1\n",
      after(function(players)
        assert(players:delete("p"))
      end, rows)
    )
  end)
end)

describe("a SQLite store's continuation", function()
  local function open(path)
    local host = assert(tributary.open("sqlite:" .. path, { types = { PLAYER } }))
    local players, store = host:states(PLAYER.name), host.services:get("snapshot_storage_provider")
    indexes.put(players, { a = { score = 1 }, b = { score = 2 } })
    return host,
      function(call, continuation)
        local source = call == "find" and players or store
        return source[call](source, {}, { page_size = 1, continuation = continuation }):page()
      end
  end

  it("is refused by another, and taken by the same file under any name", function()
    local folder = shell.folder()
    shell.check(shell.command("ln", "-s", folder, folder .. "/link"))
    for _, case in ipairs({
      { folder .. "/a.db", folder .. "/b.db" },
      { ":memory:", ":memory:" },
      { folder .. "/a.db", folder .. "/link/./a.db", is_same = true },
    }) do
      local first, page_of_first = open(case[1])
      local second, page_of_second = open(case[2])
      for _, call in ipairs({ "find", "keys", "entries", "streams" }) do
        local _, continuation = assert(page_of_first(call))
        if case.is_same then
          assert.equal(1, #assert(page_of_second(call, continuation)))
        else
          expect.failure("argument", "continuation", page_of_second(call, continuation))
        end
      end
      assert(first:stop() and second:stop())
    end
  end)
end)

describe("a search of more keys than one step takes", function()
  local COUNT, host, players = 20500, nil, nil

  local function values_of(number)
    local guild = number % 1000 == 0 and "few" or number > 18000 and "late" or "many"
    return { score = number * 7919 % COUNT, guild = guild, odd = number % 2 == 1 }
  end

  lazy_setup(function()
    host = assert(tributary.open("sqlite::memory:", { types = { PLAYER } }))
    players = host:states(PLAYER.name)
    local store = host.services:get("snapshot_storage_provider")
    for number = 1, COUNT do
      local header = { life = "l", writes = 1, indexed_in = 1, indexed = values_of(number) }
      assert(store:write(players:stream(tostring(number)):at(0), {
        data = frame.write(tributary.json.encode(header), { bytes = "{}", encoding = frame.PLAIN }),
        data_content_type = "application/vnd.tributary.frame",
      }))
    end
  end)

  lazy_teardown(function()
    assert(host:stop())
  end)

  it("agrees with a plain sort, whichever index it walks", function()
    for _, where in ipairs({
      {},
      { guild = "few" },
      { guild = "late" },
      { guild = "late", odd = true },
      { guild = "few", odd = true },
    }) do
      local scores = {}
      for number = 1, COUNT do
        local values = values_of(number)
        if (where.guild or values.guild) == values.guild and (values.odd or not where.odd) then
          scores[#scores + 1] = values.score
        end
      end
      table.sort(scores)
      assert.equal(#scores, players:count({ where = where }))
      for _, descending in ipairs({ false, true }) do
        local found = {}
        for position, row in
          ipairs(pages.drain(function(options)
            return players:find(
              { where = where, order_by = "score", descending = descending },
              options
            )
          end, where.guild and 15 or 1500))
        do
          found[descending and #scores + 1 - position or position] = row.values.score
        end
        assert.equal(table.concat(scores, " "), table.concat(found, " "))
      end
    end
  end)

  local function steps_of(where)
    local loop, steps = tributary.loop(), 0
    local task = loop:spawn(players.count, players, { where = where })
    while not task:done() do
      steps = steps + 1
      loop:step(0)
    end
    loop:close()
    return assert(task:result()) and steps
  end

  it("gives way to a loop, unless one of its conditions has few keys", function()
    assert.is_true(steps_of({ guild = "many", odd = true }) > 0)
    assert.equal(0, steps_of({ guild = { below = "g" }, odd = false }))
  end)

  it("ends at its timeout", function()
    local query = { where = { guild = "late", odd = true }, order_by = "score" }
    expect.failure("timeout", "searched", players:find(query, { timeout = 0 }):page())
    expect.failure("timeout", "searched", players:count({}, { timeout = 0 }))
  end)
end)
