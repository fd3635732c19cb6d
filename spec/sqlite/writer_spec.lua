local Disk = require("spec.support.disk")
local fixtures = require("spec.support.fixtures")
local Nginx = require("spec.support.nginx")
local shell = require("spec.support.shell")

-- `hold_up` leaves the writer in the sync of version 1, so that later writes wait together.
local PRELUDE = [[
  local tributary, assert, folder = require("tributary"), require("luassert"), ...
  local disk, loop, path = require("spec.support.disk").new(folder), tributary.loop(), folder .. "/game.db"
  local function count(what)
    local found = 0
    for _ in require("lfs").dir("/proc/self/" .. what) do found = found + 1 end
    return found
  end
  local host = assert(loop:spawn(tributary.open, "sqlite:" .. path):wait())
  local store, stream = host.services:get("snapshot_storage_provider"), tributary.stream_key("B", "N", "E", "H")
  local function write(version, options, data)
    return loop:spawn(store.write, store, stream:at(version), { data = data or "v" .. version }, options)
  end
  local function ending(task)
    local _, _, failure = task:wait()
    return failure and failure.code .. " " .. tostring(failure.reason) or "stored"
  end
  local function hold_up()
    assert(write(1):wait()) -- the log's own header takes a sync
    disk:hold()
    local task = write(1)
    while disk:syncs() == "" do loop:step(0.001) end
    return task
  end
  local function lock()
    local holder = io.popen("unset LD_PRELOAD; sqlite3 " .. path, "w")
    holder:write(("BEGIN IMMEDIATE;\n.shell touch %s.locked\n"):format(path))
    holder:flush()
    repeat tributary.sleep(0.005) until os.remove(path .. ".locked")
    return holder
  end
]]

describe("SQLite's writer", function()
  local stream = require("tributary").stream_key("B", "N", "E", "H")
  local folder, disk

  before_each(function()
    folder = shell.folder()
    disk = Disk.new(folder)
  end)

  local function run(code, before)
    return shell.check((before or "") .. disk:prefix() .. shell.script(PRELUDE .. code, folder))
  end

  local function stored_versions()
    return fixtures.store_of(fixtures.sqlite_host(folder .. "/game.db")):versions(stream)
  end

  it("does every sync of a loop, from the file's creation to the last checkpoint", function()
    run([[
      for version = 1, 12 do assert(write(version, nil, ("x"):rep(900000)):wait()) end
      assert.equal(11, loop:spawn(store.prune, store, stream, {}):wait())
      assert(loop:spawn(host.stop, host):wait())
      assert.equal(0, require("lfs").attributes(path .. "-wal", "size"))]])
    assert.matches("^t+$", disk:syncs())
    assert.same({ 12 }, stored_versions())
  end)

  it("takes over the last checkpoint of a host that a script started", function()
    run([[
      assert(host:stop())
      host = assert(tributary.open("sqlite:" .. path))
      assert(host.services:get("snapshot_storage_provider"):write(stream:at(1), { data = "" }))
      assert.matches("m$", disk:syncs())
      disk:forget()
      assert(loop:spawn(host.stop, host):wait())
      assert.equal(0, require("lfs").attributes(path .. "-wal", "size"))]])
    assert.matches("^t+$", disk:syncs())
  end)

  it("answers no write before its sync, and gives those that wait together one", function()
    run([[
      local tasks = { hold_up() }
      for version = 2, 200 do tasks[version] = write(version) end
      assert.equal("v1", loop:spawn(store.latest, store, stream):wait().data)
      assert.equal(200, loop:step(0.05))
      disk:release()
      for version, task in ipairs(tasks) do
        assert.equal(task:wait(), store:read(stream:at(version)).etag)
      end
      assert.equal("tt", disk:syncs())]])
  end)

  it("judges each write of a group by itself, in the order that they came", function()
    run([[
      hold_up()
      local tasks = {
        write(2, { if_absent = true }, "first"),
        write(2, { if_absent = true }, "second"),
        write(1, { if_match = '"stale"' }),
        loop:spawn(store.delete, store, stream:at(1), { if_match = '"stale"' }),
        write(3),
      }
      disk:release()
      for position, task in ipairs(tasks) do tasks[position] = ending(task):match("%S+") end
      assert.same({ "stored", "conflict", "precondition_failed", "precondition_failed", "stored" }, tasks)
      assert.same({ "first", "tt" }, { store:read(stream:at(2)).data, disk:syncs() })]])
    assert.same({ 1, 2, 3 }, stored_versions())
  end)

  it("stores the neighbours of a write for which the disk has no room", function()
    run(
      [[
      hold_up()
      local before, large, after = write(2), write(3, nil, ("x"):rep(700000)), write(4)
      disk:release()
      assert.same({ "stored", "unavailable disk_full", "stored" }, { ending(before), ending(large), ending(after) })]],
      "trap '' XFSZ; ulimit -f 1000; "
    )
    assert.same({ 1, 2, 4 }, stored_versions())
  end)

  it("gives outcome_unknown to a group whose sync failed, and judges its refusals again", function()
    run(
      [[
      assert(write(1):wait())
      local holder = lock()
      local first, second, refused = write(2), write(3), write(3, { if_absent = true })
      disk:fail_once()
      holder:close()
      assert.same({ "outcome_unknown nil", "outcome_unknown nil", "stored" }, { ending(first), ending(second), ending(refused) })]]
    )
  end)

  it("gives outcome_unknown to a caller that leaves, and keeps nothing of Lua's", function()
    run([[
      local syncing, cancel = hold_up(), tributary.cancellation()
      local late, cancelled = write(2, { timeout = 0.25 }, ("2"):rep(99)), write(3, { cancel = cancel })
      syncing:cancel()
      cancel:cancel()
      assert.same(
        { "outcome_unknown cancelled", "outcome_unknown timeout", "outcome_unknown cancelled" },
        { ending(syncing), ending(late), ending(cancelled) })
      assert.equal("cancelled nil", ending(write(4, { cancel = cancel })))
      late, cancelled = nil, nil
      collectgarbage()
      disk:release()
      assert(write(5):wait())
      assert.equal(("2"):rep(99), store:read(stream:at(2)).data)]])
    assert.same({ 1, 2, 3, 5 }, stored_versions())
  end)

  it("never applies a write that it reported as failed behind another's lock", function()
    run([[
      local holder = lock()
      local patient = write(1)
      -- Once this has failed, the writer has met the lock.
      assert.equal("locked", select(3, store:write(stream:at(2), { data = "" }, { timeout = 0.01 })).reason)
      assert.equal("timeout locked", ending(write(3, { timeout = 0.05 })))
      local cancelled = write(4)
      cancelled:cancel()
      assert.equal("cancelled nil", ending(cancelled))
      holder:close()
      assert.equal("stored", ending(patient))]])
    assert.same({ 1 }, stored_versions())
  end)

  it("keeps a call that cannot yield behind those that were handed over", function()
    run([[
      for version = 1, 50 do
        write(version, nil, "earlier")
        assert(store:write(stream:at(version), { data = "script" }))
      end
      assert(loop:spawn(function()
        write(51, nil, "earlier")
        return coroutine.wrap(store.write)(store, stream:at(51), { data = "script" })
      end):wait())
      assert(loop:run())
      for version = 1, 51 do assert.equal("script", store:read(stream:at(version)).data) end]])
  end)

  it("serves two loops, of which one is not stepped", function()
    run([[
      hold_up()
      local other = tributary.loop()
      local task = other:spawn(store.write, store, stream:at(2), { data = "" }, { timeout = 1e6 })
      local last = write(3, { timeout = 1e6 })
      disk:release()
      assert(last:wait() and task:wait())]])
  end)

  it("writes to the same file after the process has changed its folder", function()
    run([[
      local lfs = require("lfs")
      assert(host:stop() and lfs.chdir(folder))
      store = assert(tributary.open("sqlite:game.db")).services:get("snapshot_storage_provider")
      assert(lfs.chdir("/") and write(1):wait())]])
    assert.same({ 1 }, stored_versions())
  end)

  it("finishes its writes at a stop, and leaves no thread or descriptor", function()
    run([[
      assert(host:stop())
      local threads, descriptors = count("task"), count("fd")
      host = assert(tributary.open("sqlite:" .. path))
      store = host.services:get("snapshot_storage_provider")
      assert(store:write(stream:at(1), { data = "" }))
      assert.is_true(count("task") <= threads)
      local task = write(2)
      assert(host:stop())
      assert.same({ "stored", "invalid_operation closed" }, { ending(task), ending(write(3)) })
      require("spec.support.fixtures").eventually(function() -- the thread ends just after the stop
        return count("task") == 3 and count("fd") == descriptors
      end)]])
    assert.same({ 1, 2 }, stored_versions())
  end)

  it("finishes its writes, and ends, when Lua closes", function()
    -- Finalizers run in reverse, so this one runs after the library's.
    local LAST = [[
      local lfs = require("lfs")
      local function await_threads()
        for _ = 1, 1000000 do
          if lfs.attributes("/proc/self/task", "nlink") == 3 then return io.write("one thread") end
        end
      end
      LAST = newproxy and newproxy(true) or setmetatable({}, { __gc = await_threads })
      getmetatable(LAST).__gc = await_threads
    ]]
    local code = LAST .. PRELUDE .. "for version = 1, 100 do write(version) end"
    assert.equal("one thread", shell.check(shell.script(code, folder)))
    assert.equal(0, require("lfs").attributes(folder .. "/game.db-wal", "size"))
    assert.equal(100, #stored_versions())
  end)

  -- Only LuaJIT can call fork.
  if not fixtures.has_integers then
    it("goes on in both processes after forks in the middle of its work", function()
      run(
        [[
        local ffi = require("ffi")
        ffi.cdef("int fork(void); int wait(int *status); void _exit(int);")
        for round = 0, 19 do
          local tasks, status = {}, ffi.new("int[1]")
          for position = 1, 20 do
            tasks[position] = write(round * 21 + position, { if_absent = true }, ("x"):rep(100000))
          end
          if ffi.C.fork() == 0 then
            local is_good = ending(write(round * 21 + 21)) == "stored"
            for _, task in ipairs(tasks) do
              is_good = is_good and (ending(task) == "stored" or ending(task):find("^outcome_unknown"))
            end
            ffi.C._exit(is_good and host:stop() and 0 or 1)
          end
          for _, task in ipairs(tasks) do assert.equal("stored", ending(task)) end
          ffi.C.wait(status)
          assert.equal(0, status[0])
        end]],
        "ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 "
      )
      assert.equal(420, #stored_versions())
    end)
  end

  it("lets an nginx worker go on, and outlives a caller that is killed #once", function()
    local nginx = Nginx.start({
      prefix = disk:prefix(),
      main = "env HELD_SYNC;",
      server = ([[
        location / { content_by_lua_block {
          local tributary, folder = require("tributary"), %q
          local disk, stream = require("spec.support.disk").new(folder), tributary.stream_key("B", "N", "E", "H")
          local host = assert(tributary.open("sqlite:" .. folder .. "/game.db"))
          local store, threads = host.services:get("snapshot_storage_provider"), {}
          local function write(version, options) return store:write(stream:at(version), { data = "" }, options) end
          assert(write(1))
          local early = disk:syncs()
          disk:hold()
          local killed = ngx.thread.spawn(write, 2)
          while disk:syncs() == "" do ngx.sleep(0.001) end
          assert(ngx.thread.kill(killed))
          local _, _, failure = write(3, { timeout = 0.25 })
          for version = 4, 100 do threads[#threads + 1] = ngx.thread.spawn(write, version) end
          collectgarbage()
          disk:release()
          for _, thread in ipairs(threads) do assert(select(2, ngx.thread.wait(thread))) end
          local shared = disk:syncs()
          assert(host:stop())
          ngx.print(failure.code, " ", shared, " ", early, disk:syncs())
        } }]]):format(folder),
    })
    finally(function()
      nginx:stop()
    end)
    assert.matches("^outcome_unknown tt t+$", nginx:get("/"))
    assert.equal(100, #stored_versions())
  end)
end)
