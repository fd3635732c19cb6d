local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local MB = 1024 * 1024
local OPEN = [[
  local tributary, path = require("tributary"), ...
  local host = assert(tributary.open("sqlite:" .. path))
  local store, stream = host.services:get("snapshot_storage_provider"), tributary.stream_key("B", "N", "E", "H")
]]

describe("the SQLite file's log", function()
  local stream = tributary.stream_key("B", "N", "E", "H")
  local path

  before_each(function()
    path = shell.folder() .. "/game.db"
  end)

  local function size_of(ending)
    return require("lfs").attributes(path .. ending, "size")
  end

  local function fill(count, bytes)
    local host = fixtures.sqlite_host(path)
    assert(host:start() and host:stop())
    shell.check(
      shell.plain(
        shell.command(
          "sqlite3",
          path,
          ([[
      WITH RECURSIVE n(v) AS (SELECT 1 UNION ALL SELECT v + 1 FROM n WHERE v < %d)
      INSERT INTO snapshots SELECT 'B|N|E|H', v, 'e', 0, '', 0, randomblob(%d) FROM n]]):format(
            count,
            bytes
          )
        )
      )
    )
  end

  local function versions_in(file)
    return fixtures.store_of(fixtures.sqlite_host(file)):versions(stream)
  end

  -- To the process, a file that reaches the limit is like a full disk. sh counts 512-byte blocks.
  local function with_room(bytes, code)
    return shell.check(
      ("trap '' XFSZ; ulimit -f %d; "):format(bytes / 512) .. shell.script(OPEN .. code, path)
    )
  end

  for name, visitor in pairs({
    ["the command"] = function()
      return shell.command(shell.lua, "lua/bin/tributary", "list", "sqlite:" .. path)
    end,
    ["a host that writes and stops"] = function()
      return shell.script(
        OPEN .. [[assert(store:write(stream:at(1), { data = "" }) and host:stop())]],
        path
      )
    end,
    ["a host that only ends"] = function()
      return shell.script(OPEN, path)
    end,
  }) do
    it("outlives " .. name .. ", though io.open has dropped the server's locks", function()
      shell.check("ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 " .. shell.script(OPEN .. [[
        assert(store:write(stream:at(1), { data = "" }))
        io.open(path):close()
        require("spec.support.shell").check((select(2, ...)))
        for version = 2, 50 do
          assert(store:write(stream:at(version), { data = "" }))
        end
        os.exit(0)]], path, visitor()))
      assert.equal(50, #versions_in(path))
    end)
  end

  it("is empty after a stop, and the file is then whole by itself", function()
    local host = fixtures.sqlite_host(path)
    fixtures.fill(fixtures.store_of(host), stream, 1, 3)
    assert.is_true(host:stop())
    assert.equal(0, size_of("-wal"))
    assert.same({ 1, 2, 3 }, versions_in(shell.file(shell.read(path))))
  end)

  it("does not fail a stop while another process is writing", function()
    local host = fixtures.sqlite_host(path)
    fixtures.fill(fixtures.store_of(host), stream, 1, 1)
    local holder = io.popen(shell.plain(shell.command("sqlite3", path)), "w")
    holder:write(("BEGIN IMMEDIATE;\n.shell touch %s.locked\n"):format(path))
    holder:flush()
    shell.check(shell.plain(("until [ -e %s.locked ]; do sleep 0.01; done"):format(path)))
    local stopped = host:stop()
    holder:close()
    assert.is_true(stopped)
  end)

  it("fails every host's stop until the file has room for it, and loses nothing", function()
    fill(15, 60000)
    local STOP = [[local _, message, failure = host:stop() io.write(failure.reason, " ", message)]]
    local WRITE = [[assert(store:write(stream:at(16), { data = ("x"):rep(500000) })) ]]
    for _, code in ipairs({ WRITE .. STOP, STOP }) do
      assert.matches(
        "^disk_full unavailable: .*game.db: the disk is full.*%-wal",
        with_room(MB, code)
      )
    end
    local host = fixtures.sqlite_host(path)
    assert(host:start() and host:stop())
    assert.equal(16, #versions_in(shell.file(shell.read(path))))
  end)

  it("names a full disk when it refuses a write", function()
    assert.equal(
      "disk_full",
      with_room(
        MB,
        [[
      io.write(select(3, store:write(stream:at(1), { data = ("x"):rep(1400000) })).reason)]]
      )
    )
  end)

  it(
    "stays short while 1,000 versions of 60 KB are pruned, and VACUUM gives the space back #once",
    function()
      fill(1000, 60000)
      local host = fixtures.sqlite_host(path)
      local store, longest = fixtures.store_of(host), 0
      local loop = tributary.loop()
      local task = loop:spawn(store.prune, store, stream, {})
      repeat
        local running = loop:step(0)
        longest = math.max(longest, size_of("-wal"))
      until running == 0
      assert.equal(999, task:result())
      assert.is_true(longest < 6 * MB, longest)
      assert(host:stop())

      local advice = shell.read("docs/formats.md"):match("```sh\n(sqlite3 .-)```")
      shell.check(shell.plain(("cd %s && %s"):format(path:match("(.*)/"), advice)))
      assert.is_true(size_of("") < MB)
      assert.same({ 1000 }, versions_in(path))
    end
  )

  it("lets a long delete be cancelled, and it says how far it got", function()
    fill(500, 60000)
    local store, loop = fixtures.store_of(fixtures.sqlite_host(path)), tributary.loop()
    local cancel = tributary.cancellation()
    local task = loop:spawn(store.delete_all, store, stream, { cancel = cancel })
    loop:spawn(function()
      fixtures.eventually(function()
        return not store:read(stream:at(1))
      end)
      cancel:cancel()
    end)
    local _, _, failure = task:wait()
    assert(store:delete(stream:at(501))) -- it runs after any step that was handed over
    local left = store:versions(stream)
    local gone = 500 - #left
    assert.same({ true, gone + 1 }, { gone > 0, left[1] })
    if failure.code == "cancelled" then
      assert.equal(gone, failure.removed)
    else
      assert.same({ "outcome_unknown", "cancelled" }, { failure.code, failure.reason })
      assert.is_true(failure.removed < gone)
    end
  end)
end)
