local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")

-- Writes versions from one past the highest, and prints each once it is acknowledged.
local WRITER = [[
  local tributary = require("tributary")
  local path, count, size = ...
  local host = tributary.silo_builder():use_mississippi(function(runtime)
    runtime:add_sqlite_snapshot_storage_provider(path)
  end):build()
  assert(host:start())
  local store, stream = host.services:get("snapshot_storage_provider"), tributary.stream_key("B", "N", "E", "H")
  local latest = store:latest(stream)
  io.stdout:setvbuf("line")
  for version = (latest and latest.key.version or 0) + 1, (latest and latest.key.version or 0) + count do
    local etag, message = store:write(stream:at(version), { data = (version .. ";"):rep(size) })
    print(etag and version .. " stored" or message)
  end
]]

describe("the SQLite file", function()
  local stream = require("tributary").stream_key("B", "N", "E", "H")
  local path

  before_each(function()
    path = shell.folder() .. "/snapshots.db"
  end)

  local function sql(statement)
    return shell.check(shell.plain(shell.command("sqlite3", path, statement)))
  end

  local function create()
    local host = fixtures.sqlite_host(path)
    fixtures.fill(fixtures.store_of(host), stream, 1, 1)
    host:stop()
  end

  local function expect_refusal(text)
    local before = shell.read(path)
    expect.failure("invalid_operation", text, fixtures.sqlite_host(path):start())
    assert.is_true(before == shell.read(path))
  end

  local function expect_stored(output, size)
    local store, count = fixtures.store_of(fixtures.sqlite_host(path)), 0
    for version in output:gmatch("(%d+) stored\n") do
      assert.is_true((version .. ";"):rep(size) == store:read(stream:at(tonumber(version))).data)
      count = count + 1
    end
    assert.equal("ok\n", sql("PRAGMA integrity_check"))
    return count
  end

  it("has its format version in user_version", function()
    create()
    assert.equal(
      "1\n1414678850\nwal\n",
      sql("PRAGMA user_version; PRAGMA application_id; PRAGMA journal_mode")
    )
  end)

  it("opens as format version 1 was first written", function()
    sql([[
      PRAGMA application_id = 1414678850; PRAGMA user_version = 1; PRAGMA journal_mode = WAL;
      CREATE TABLE snapshots (stream TEXT NOT NULL, version INTEGER NOT NULL, etag TEXT NOT NULL,
        modified_at INTEGER NOT NULL, content_type TEXT NOT NULL, size_bytes INTEGER NOT NULL,
        data BLOB NOT NULL, PRIMARY KEY (stream, version));
      INSERT INTO snapshots VALUES ('B|N|E|H', 7, '"e"', 1700000000, 'a/b', 9, x'00ff')]])
    assert.same({
      key = stream:at(7),
      etag = '"e"',
      modified_at = 1700000000,
      data_content_type = "a/b",
      data_size_bytes = 9,
      data = "\0\255",
      reducer_hash = "H",
    }, fixtures.store_of(fixtures.sqlite_host(path)):latest(stream))
  end)

  it("is refused, untouched, when it is newer", function()
    create()
    sql("PRAGMA user_version = 2")
    expect_refusal("format version 2")
  end)

  it("is refused, untouched, when it is not ours", function()
    sql("CREATE TABLE snapshots (a)")
    expect_refusal("another program")
    shell.write(path, ("not a database\n"):rep(100))
    expect_refusal("not a database")
  end)

  it("is not created by create = false, nor by a store whose host never started", function()
    local host = fixtures.sqlite_host(path)
    expect.failure("not_found", path, host:start({ create = false }))
    expect.failure(
      "not_found",
      path,
      host.services:get("snapshot_storage_provider"):read(stream:at(1))
    )
    assert.is_nil((io.open(path)))
    expect.failure("not_found", "folder", fixtures.sqlite_host(path .. "/in/no/folder.db"):start())
  end)

  it("is added once, with a path", function()
    expect.raised("argument", "blank", function()
      fixtures.sqlite_host("")
    end)
    expect.raised("invalid_operation", "twice", function()
      fixtures.sqlite_host(path, function(runtime)
        runtime:add_sqlite_snapshot_storage_provider(path)
      end)
    end)
  end)

  it("gives corrupt for a damaged row, and latest does not skip it", function()
    create()
    sql("INSERT INTO snapshots SELECT stream, 2, etag, 0, '', 0, 5 FROM snapshots")
    expect.failure(
      "corrupt",
      "'data'",
      fixtures.store_of(fixtures.sqlite_host(path)):latest(stream)
    )
  end)

  it("gives timeout while another process holds the write lock, and can still be read", function()
    create()
    local store, holder =
      fixtures.store_of(fixtures.sqlite_host(path)),
      io.popen(shell.plain(shell.command("sqlite3", path)), "w")
    holder:write(("BEGIN IMMEDIATE;\n.shell touch %s.locked\n"):format(path))
    holder:flush()
    shell.check(shell.plain(("until [ -e %s.locked ]; do sleep 0.01; done"):format(path)))
    expect.failure(
      "timeout",
      "locked",
      store:write(stream:at(2), { data = "" }, { timeout = 0.05 })
    )
    assert.equal("v1", store:latest(stream).data)
    holder:close()
    assert(store:write(stream:at(2), { data = "" }))
  end)

  it("lets a loop go on while another process holds the write lock", function()
    create()
    local store, loop = fixtures.store_of(fixtures.sqlite_host(path)), require("tributary").loop()
    local holder = io.popen(shell.plain(shell.command("sqlite3", path)), "w")
    holder:write(("BEGIN IMMEDIATE;\n.shell touch %s.locked\n"):format(path))
    holder:flush()
    shell.check(shell.plain(("until [ -e %s.locked ]; do sleep 0.01; done"):format(path)))
    local task = loop:spawn(store.write, store, stream:at(2), { data = "" })
    for _ = 1, 5 do
      assert.equal(1, loop:step(0.01))
    end
    holder:close()
    assert.is_string(task:wait())
  end)

  it("names its owner, the user and the remedy when that user may not write it #builds", function()
    create()
    -- The library is loaded first, since the checkout may be closed to that user.
    local output = shell.check(
      ("chmod 755 $TMPDIR %s; chmod a-w %s; "):format(path:match("(.*)/"), path)
        .. shell.script(
          [[
      local tributary, uv = require("tributary"), require("luv")
      require("tributary.sqlite.repository")
      assert(uv.getuid() ~= 0 or not uv.setuid(65534))
      local host, message = tributary.open("sqlite:" .. ...)
      local key = tributary.stream_key("B", "N", "E", "H"):at(2)
      io.write(message or select(2, host.services:get("snapshot_storage_provider"):write(key, { data = "" })))]],
          path
        )
    )
    assert.matches("snapshots.db belongs to %S+, and this process runs as %S+, .*chown", output)
  end)

  -- Only LuaJIT can call fork.
  if not fixtures.has_integers then
    it("loses no write of a child whose parent had it open twice, and closes it", function()
      shell.check("ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 " .. shell.script(
        [[
        local ffi, tributary, path = require("ffi"), require("tributary"), ...
        ffi.cdef("int fork(void); int wait(int *status); void _exit(int);")
        local first, second = tributary.open("sqlite:" .. path), tributary.open("sqlite:" .. path)
        local function write(version)
          local key = tributary.stream_key("B", "N", "E", "H"):at(version)
          assert(first.services:get("snapshot_storage_provider"):write(key, { data = "" }))
        end
        local function meet(said, awaited)
          io.open(path .. said, "w"):close()
          repeat tributary.sleep(0.005) until io.open(path .. awaited)
        end
        write(1)
        if ffi.C.fork() == 0 then
          write(2)
          meet(".written", ".stopped")
          write(3)
          ffi.C._exit(0)
        end
        meet(".forked", ".written")
        assert(first:stop() and second:stop())
        meet(".stopped", ".stopped")
        ffi.C.wait(nil)]],
        path
      ))
      assert.same({ 1, 2, 3 }, fixtures.store_of(fixtures.sqlite_host(path)):versions(stream))
    end)
  end

  it("lists a stream of more versions than one page holds", function()
    create()
    sql(
      "WITH RECURSIVE n(v) AS (SELECT 2 UNION ALL SELECT v + 1 FROM n WHERE v < 1200) INSERT INTO snapshots SELECT 'B|N|E|H', v, 'e', 0, '', 0, x'' FROM n"
    )
    local store = fixtures.store_of(fixtures.sqlite_host(path))
    assert.same(
      { 1200, 1200, 1 },
      { #store:versions(stream), #store:keys():all(), #store:streams():all() }
    )
  end)

  it("has every acknowledged snapshot after its writer is killed 50 times #once", function()
    local writer, random, output = shell.script(WRITER, path, 5000, 500), fixtures.random(9), ""
    for _ = 1, 50 do
      -- It is killed a random moment after its first write, so always in the middle of its work.
      local log = path .. ".log"
      local _, status = shell.run(
        ("rm -f %s; %s >%s & until [ -s %s ]; do sleep 0.002; done; sleep 0.0%02d; kill -9 $!; wait $!"):format(
          log,
          writer,
          log,
          log,
          random(20)
        )
      )
      assert.equal(137, status)
      output = output .. shell.read(log)
    end
    assert.is_true(expect_stored(output, 500) >= 50)
  end)

  it("has every acknowledged snapshot after the disk refuses a write #once", function()
    local output =
      shell.check("trap '' XFSZ; ulimit -f 2000; " .. shell.script(WRITER, path, 20, 50000))
    assert.matches("\nunavailable: [^\n]*disk", output)
    local stored = expect_stored(output, 50000)
    assert.is_true(stored > 0)
    assert.equal(stored, #fixtures.store_of(fixtures.sqlite_host(path)):versions(stream))
  end)
end)
