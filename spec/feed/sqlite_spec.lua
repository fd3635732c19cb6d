local Disk = require("spec.support.disk")
local expect = require("spec.support.expect")
local feeds = require("spec.support.feeds")
local fixtures = require("spec.support.fixtures")
local release = require("spec.support.release")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local drain = feeds.drain

describe("the feed of a SQLite file", function()
  local path, host, store

  local function open(options)
    host = assert(tributary.open("sqlite:" .. path, options))
    store = host.services:get("snapshot_storage_provider")
  end

  local function sql(text)
    return shell.check(shell.plain(shell.command("sqlite3", path, text)))
  end

  local function data_in(rows)
    local data = {}
    for position, row in ipairs(rows) do
      data[position] = row.data
    end
    return table.concat(data, " ")
  end

  before_each(function()
    path = shell.folder() .. "/game.db"
    open()
  end)

  after_each(function()
    host:stop()
  end)

  it("is added when it is first asked for, but never by a host that only reads", function()
    fixtures.fill(store, fixtures.stream(), 1, 2)
    local writer, keeper, rows = host, assert(tributary.open("sqlite::memory:")), nil
    open({ read_only = true })
    local function follow()
      return store:follow(function(page)
        rows = page
      end, { name = "n", from = "beginning", checkpoints = keeper })
    end
    assert.equal(
      "read_only",
      expect.failure("forbidden", "may write", store:changes():page()).reason
    )
    expect.failure("forbidden", "may write", follow())
    assert.equal("snapshots\n", sql(".tables"))

    drain(fixtures.store_of(writer):changes())
    assert(assert(follow()):caught_up())
    assert.equal("v1 v2", data_in(rows))
    assert(writer:stop() and keeper:stop())
  end)

  it("gives what is older than itself first, and then what was written meanwhile", function()
    local stream = fixtures.stream()
    fixtures.fill(store, stream, 1, 5)
    local feed = store:changes(nil, { from = "beginning", page_size = 2 })
    local first, continuation = feed:page()
    assert(store:write(stream:at(1), { data = "again1" }))
    assert(store:write(stream:at(4), { data = "again4" }))
    local rest = drain(store:changes(nil, { continuation = continuation, page_size = 2 }))
    assert.same({ "v1 v2", "v3 v5 again1 again4" }, { data_in(first), data_in(rest) })
    assert.is_true(rest[3].sequence > first[1].sequence)
  end)

  it("keeps one row for a snapshot, none for a deleted one, and uses no sequence twice", function()
    local feed, key = store:changes(), fixtures.stream():at(1)
    for _ = 1, 3 do
      assert(store:write(key, { data = "a" }))
    end
    local before = drain(feed)[1].sequence
    assert.equal("1\n", sql("SELECT count(*) FROM changes"))
    assert(store:delete(key))
    assert.equal("0\n", sql("SELECT count(*) FROM changes; VACUUM"))
    assert(store:write(key, { data = "b" }))
    assert.is_true(drain(feed)[1].sequence > before)
  end)

  it("refuses a position from before the file was made again, or after it was restored", function()
    drain(store:changes())
    sql(".backup " .. path .. ".old")
    fixtures.fill(store, fixtures.stream(), 1, 2)
    local _, continuation = drain(store:changes())
    for _, other in ipairs({ path .. ".old", path .. ".new" }) do
      assert(host:stop())
      path = other
      open()
      local feed = store:changes(nil, { continuation = continuation })
      expect.failure("argument", "made again or restored", feed:page())
    end
    drain(store:changes())
    fixtures.fill(store, fixtures.stream(), 1, 5)
    expect.failure(
      "argument",
      "made again",
      store:changes(nil, { continuation = continuation }):page()
    )
  end)

  it("hands damaged rows to on_corrupt, from before it and after", function()
    local insert = "INSERT INTO snapshots VALUES (%s, %s, 'e', 1, '', 1, %s);"
    local stream, damaged = ("'%s'"):format(tostring(fixtures.stream())), 0
    sql(insert:format("'no key'", 1, "x'00'") .. insert:format(stream, "'one'", "x'00'"))
    local feed = store:changes(nil, {
      from = "beginning",
      page_size = 1,
      on_corrupt = function()
        damaged = damaged + 1
      end,
    })
    sql(insert:format("'no key'", 2, "x'00'") .. insert:format(stream, 1, 5))
    fixtures.fill(store, fixtures.stream(), 2, 2)
    assert.same({ "v2", 4 }, { data_in(drain(feed)), damaged })
    expect.failure("corrupt", "", store:changes(nil, { from = "beginning" }):page())
  end)

  it("reads no more of a large file than a few pages when it is idle", function()
    local _, continuation = drain(store:changes())
    sql(
      ([[WITH RECURSIVE n(v) AS (SELECT 1 UNION ALL SELECT v + 1 FROM n WHERE v < 20000)
      INSERT INTO snapshots SELECT '%s', v, 'e', 1, '', 1, x'00' FROM n]]):format(
        tostring(fixtures.stream())
      )
    )
    local function bytes_read_by(options)
      assert(host:stop())
      open() -- with nothing in its cache
      local function total()
        return tonumber(shell.read("/proc/self/io"):match("rchar: (%d+)"))
      end
      local before = total()
      _, continuation = drain(store:changes(nil, options))
      return total() - before
    end
    assert.is_true(bytes_read_by({ continuation = continuation }) > 1000000)
    assert.is_true(bytes_read_by({ continuation = continuation }) < 50000)
  end)

  it("stops before a position that would be too long to resume, and goes on later", function()
    assert(host:stop())
    path = ":memory:"
    open()
    local function write(id, data)
      local key = tributary.stream_key(("B"):rep(1000), "N", id, ""):at(0)
      assert(
        store:write(key, { data = data, data_content_type = "application/vnd.tributary.frame" })
      )
      return tostring(key.stream)
    end
    local first = write("first", feeds.frame({ epoch = "e1" }, 1))
    local feed, marks = store:changes(nil, { page_size = 200 }), {}
    for number = 1, 800 do
      marks[number] = { id = "t" .. number, others = { "x" } }
      local pending = { id = "t" .. number, first = first, epoch = "e1" }
      write("p" .. number, feeds.frame({ pending = pending }, 1, 2))
    end
    local rows, continuation, failure
    repeat
      assert(not continuation or #continuation <= 1024 * 1024)
      rows, continuation, failure = feed:page()
    until not rows or not rows[1]
    assert.equal("too_large", failure.code)

    write("first", feeds.frame({ epoch = "e1", marks = marks }, 1))
    local committed = 0
    for _, row in ipairs(drain(feed)) do
      committed = committed + (row.data:find('"gold":2') and 1 or 0)
    end
    assert.equal(800, committed)
  end)

  it("leaves every sync to the writer's thread in a loop", function()
    local folder = shell.folder()
    local disk = Disk.new(folder)
    shell.check(disk:prefix() .. shell.script(
      [[
      local tributary, path = require("tributary"), ...
      tributary.loop():spawn(function()
        local host = assert(tributary.open("sqlite:" .. path))
        local store, rows = host.services:get("snapshot_storage_provider"), 0
        local follower = assert(store:follow(function(page) rows = rows + #page end, { name = "n" }))
        assert(store:write(tributary.stream_key("B", "N", "E", "H"):at(1), { data = "" }))
        assert(follower:caught_up() and rows == 1 and host:stop())
      end):wait()]],
      folder .. "/game.db"
    ))
    assert.matches("^t+$", disk:syncs())
  end)

  for _, commit in ipairs({ "aaec529", "8cb0ea4" }) do
    it("has the writes of a process on " .. commit .. " #builds", function()
      fixtures.fill(store, fixtures.stream(), 1, 3)
      local feed = store:changes()
      local lua_path, c_path = release.build(commit)
      shell.check(shell.command("env", lua_path, c_path) .. " " .. shell.script(
        [[
        local tributary, path, name = require("tributary"), ...
        local host = tributary.silo_builder():use_mississippi(function(runtime)
          runtime:add_sqlite_snapshot_storage_provider(path)
        end):build()
        assert(host:start())
        local store, stream = host.services:get("snapshot_storage_provider"), tributary.parse_stream_key(name)
        assert(not store.changes)
        assert(store:write(stream:at(4), { data = "created" }, { if_absent = true }))
        assert(store:write(stream:at(1), { data = "overwritten" }))
        assert(store:write(stream:at(1), { data = "twice" }))
        assert(store:write(stream:at(2), { data = "replaced" }, { if_match = store:read(stream:at(2)).etag }))
        assert(not store:write(stream:at(3), { data = "refused" }, { if_absent = true }))
        assert(store:write(stream:at(5), { data = "deleted" }))
        assert(store:delete(stream:at(5)) == 1)
        host:stop()]],
        path,
        tostring(fixtures.stream())
      ))
      assert.equal("created twice replaced", data_in(drain(feed)))
    end)
  end
end)
