local desks = require("spec.support.desk")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local games = require("spec.support.game")
local hosts = require("spec.support.hosts")
local shell = require("spec.support.shell")
local server_record = require("tributary.record.server_record")
local tables = require("tributary.support.tables")
local tributary = require("tributary")

local attended, eventually = hosts.attended, games.eventually

-- Its first check is 200 s away at most, so what happens within a spec comes from a notice.
local NOTIFY = { duration = 600, autosave = 600, notify = { interval = 0.02 } }
local SERVERS = { snapshot_storage_name = "TRIBUTARY.LEASES.SERVER.V1" }

for store in pairs(hosts.STORES) do
  describe("a lease with notify on " .. store .. " #drivers", function()
    local game = games.on(store)

    it(
      "gets messages and gifts from any server, and is handed over",
      attended(function()
        local lease = game.join(game.server(NOTIFY), "p", { on_message = games.take_gold })
        local other = game.server()
        assert(other:send("p", 1) and game.join(other, "q"):send("p", 10))
        game.await_gold("p", 11)
        lease.state.gold = 12
        assert.equal(12, assert(other:acquire("p", { timeout = 15 })).state.gold)
        assert.equal("handed_over", game.ending("p"))
      end)
    )

    it(
      "hears that it was deleted, or that an operator wants it",
      attended(function()
        local players, admin = game.server(NOTIFY), game.server()
        assert(game.join(players, "p"):save() and game.join(players, "q"):save())
        assert(admin:delete("p"))
        assert(admin:restore("q", assert(admin:backup("q")), { timeout = 15 }))
        assert.same({ "deleted", "handed_over" }, { game.ending("p"), game.ending("q") })
      end)
    )
  end)
end

describe("a server with notify", function()
  local game = games.on("Cosmos")
  local desk, loop = desks(game.gateway), nil

  before_each(function()
    loop = tributary.loop()
  end)

  after_each(function()
    loop:close()
  end)

  local function join_all(leases, count)
    local players, host = game.server(leases)
    local joined = {}
    for number = 1, count do
      joined[number] = loop:spawn(game.join, players, "p" .. number):wait()
    end
    return joined, host
  end

  local function play(seconds)
    loop:spawn(tributary.sleep, seconds):wait()
  end

  it("polls as ever in a script, where nothing runs in the background", function()
    game.join(game.server(NOTIFY), "p")
    assert.is_nil(game.header("p").lease.server)
  end)

  it(
    "gets its acknowledgements in between the notices of senders that are nearer the store",
    function()
      local provider, acknowledged = hosts.custom_provider(), 0
      local far = setmetatable({}, { __index = provider })
      function far.write(_, key, ...)
        tributary.sleep(0.05)
        local etag, message, failure = provider:write(key, ...)
        acknowledged = acknowledged + (etag and key.stream.entity_id ~= "p" and 1 or 0)
        return etag, message, failure
      end
      local types = { { name = games.PLAYER, history = false, leases = NOTIFY } }
      loop
        :spawn(function()
          assert(hosts.on_provider(far, types):states(games.PLAYER):acquire("p"))
          local sender, before =
            hosts.on_provider(provider, types):states(games.PLAYER), acknowledged
          for _ = 1, 40 do
            assert(sender:send("p", 1))
            tributary.sleep(0.005)
          end
          assert.is_true(acknowledged >= before + 2)
        end)
        :wait()
    end
  )

  it("tries a state that could not be stored again, without another touch", function()
    local lease = join_all({ duration = 600, autosave = 0.02, touch = true }, 1)[1]
    lease.state.gold, lease.state.junk = 7, print
    lease:touch()
    play(0.1)
    lease.state.junk = nil
    loop:spawn(game.await_gold, "p1", 7):wait()
  end)

  it("has a server record of its own in a forked child #once", function()
    local script = [[
      local tributary, ffi = require("tributary"), require("ffi")
      ffi.cdef("int fork(void); int wait(int *); void _exit(int);")
      local types = { { name = "A.B.C.V1", history = false, leases = { notify = true } } }
      local host, loop = tributary.open(%q, { types = types }), tributary.loop()
      local players, store = host:states("A.B.C.V1"), host.services:get("snapshot_storage_provider")
      loop:spawn(function() players:acquire("p"):release() end):wait()
      if ffi.C.fork() == 0 then
        loop:spawn(players.acquire, players, "q"):wait()
        ffi.C._exit(0)
      end
      ffi.C.wait(nil)
      io.write(#store:keys({ snapshot_storage_name = "TRIBUTARY.LEASES.SERVER.V1" }):all())]]
    local cpath = "LUA_CPATH=" .. os.getenv("TRIBUTARY_SPEC_JIT_CPATH")
    local file = shell.file(script:format("sqlite:" .. shell.folder() .. "/game.db"))
    assert.equal("2", shell.check(shell.command("env", cpath, "luajit", file)))
  end)

  local function server_records()
    return (game.place("p")):keys(SERVERS):all()
  end

  it("writes nothing for idle players, reads each once a sweep, and holds them all", function()
    local leases = join_all({ duration = 0.3, autosave = 600, notify = { interval = 0.05 } }, 10)
    play(0.3)
    game.gateway:requests()
    local started = tributary.now()
    play(1)
    local reads = 0
    for _, request in ipairs(game.gateway:requests()) do
      if request.headers["x-ms-documentdb-partitionkey"]:find("PLAYER") then
        reads = reads + 1
        assert.equal("GET", request.method)
      end
    end
    assert.is_true(reads <= 10 * math.ceil((tributary.now() - started) / 6), reads)
    loop
      :spawn(eventually, function()
        return leases[1]:is_held() and leases[10]:is_held()
      end)
      :wait()
  end)

  it("is waited for by one newcomer when it is silent, and keeps what nobody took", function()
    local leases = join_all({ duration = 1, autosave = 600, notify = { interval = 0.05 } }, 3)
    local other = game.server()
    leases[3].state.gold = 3
    assert(other:acquire("p1"))
    game.gateway:requests()
    assert(other:acquire("p2"))
    assert.is_true(#game.gateway:requests("GET") <= 4)
    loop
      :spawn(eventually, function()
        return game.lost.p1 and game.lost.p2 and leases[3]:is_held()
      end)
      :wait()
    assert.equal(3, loop:spawn(other.acquire, other, "p3"):wait().state.gold)
    assert.same({ p1 = "taken unsaved", p2 = "taken unsaved", p3 = "handed_over" }, game.lost)
  end)

  it("is waited for as long by short calls, although its idle player's own stamp is old", function()
    join_all({ duration = 1, autosave = 600, notify = { interval = 0.05 } }, 1)
    game.revise("p1", { lease = fixtures.merge(game.header("p1").lease, { stamp = 1 }) })
    local other, started = game.server(), tributary.now()
    eventually(function()
      return other:acquire("p1", { timeout = 0.55 })
    end)
    assert.is_true(tributary.now() - started >= 1)
  end)

  it("looks at a few players at a time after an overflow, and finds every message", function()
    local count, players, leases = server_record.MOST_NOTICES + 44, game.server(NOTIFY), {}
    for number = 1, count do
      leases[number] =
        loop:spawn(game.join, players, "p" .. number, { on_message = games.take_gold })
    end
    assert(loop:run())
    local other, sends = game.server(), {}
    for number = 1, count do
      leases[number] = leases[number]:result()
      sends[number] = function()
        return other:send("p" .. number, 1)
      end
    end
    assert(tributary.all(sends))
    assert.matches('"overflowed":true', (game.place("p")):read(server_records()[1]).data)
    loop
      :spawn(eventually, function()
        return #tables.filter(leases, function(lease)
          return lease.state.gold == 1
        end) == count
      end)
      :wait()
  end)

  it("hands a player over ahead of a backlog of upkeep", function()
    loop = tributary.loop({ max_in_flight = 1 })
    local leases, saved = join_all(NOTIFY, 100), 0
    game.gateway:script({ method = "PUT", path = "/docs", delay = 0.03, times = #leases })
    for number = 2, #leases do
      leases[number].state.gold = 1
      loop:spawn(function()
        saved = saved + (leases[number]:save() and 1 or 0)
      end)
    end
    local other, other_loop = game.server(), tributary.loop()
    local newcomer = other_loop:spawn(other.acquire, other, "p1")
    while not game.lost.p1 do
      other_loop:step(0)
      loop:step(0.001)
    end
    assert.is_true(saved < 90, saved)
    assert(newcomer:wait())
    other_loop:close()
  end)

  it("warns once when it cannot read its record", function()
    join_all(NOTIFY, 1)
    game.gateway:script({ method = "GET", path = "/docs", status = 400, times = 1e9 })
    local function warnings()
      return select(2, game.log():gsub("the server record was not read", ""))
    end
    loop
      :spawn(eventually, function()
        return warnings() > 0
      end)
      :wait()
    play(0.2)
    assert.equal(1, warnings())
  end)

  it("removes the record of a loop that has closed", function()
    local players = game.server(NOTIFY)
    for _ = 1, 3 do
      loop:close()
      loop = tributary.loop()
      loop
        :spawn(function()
          assert(game.join(players, "p"):release())
        end)
        :wait()
      assert(loop:run())
    end
    assert.equal(1, #server_records())
  end)

  it("keeps an update out at once, although its idle player's own stamp is old", function()
    join_all(NOTIFY, 1)
    game.revise("p1", { lease = fixtures.merge(game.header("p1").lease, { stamp = 1 }) })
    game.gateway:requests()
    assert.equal("leased", expect.failure("conflict", "", game.server():update("p1", error)).reason)
    assert.same({}, game.gateway:requests("PUT"))
  end)

  it("makes its record anew if that is deleted, and removes it when it stops", function()
    local _, host = join_all({ duration = 3, notify = { interval = 0.02 } }, 1)
    assert((game.place("p")):delete(server_records()[1]))
    loop
      :spawn(eventually, function()
        return server_records()[1]
      end)
      :wait()
    assert(host:stop())
    assert.same({}, server_records())
  end)

  it("has its record pruned once it is dead #once", function()
    join_all(NOTIFY, 1)
    loop:spawn(game.join, (game.server({ duration = 0.01, notify = true })), "q"):wait()
    tributary.sleep(2)
    assert.matches("Removed 1 snapshot", desk.exits(0, "prune", "cosmos:db/saves", "--yes"))
    assert.equal(1, #server_records())
  end)
end)

describe("a lease with touch #drivers", function()
  local game = games.on("SQLite")

  it(
    "is autosaved only after a touch, and saved by every other save",
    attended(function()
      local encodings, serializer = 0, { decode = tributary.json.decode }
      function serializer.encode(state)
        encodings = encodings + 1
        return tributary.json.encode(state)
      end
      local lease =
        game.join(game.server({ autosave = 0.02, touch = true }, { serializer = serializer }), "p")
      lease.state.gold = 1
      tributary.sleep(0.2)
      assert.equal(0, encodings)
      lease:touch()
      game.await_gold("p", 1)
      lease.state.gold = 2
      assert.same({ true, 2 }, { lease:release(), game.stored("p").gold })
    end)
  )
end)

describe("a dead server's record", function()
  local function size_after(count, silence)
    local record = server_record.emptied(nil, 0, 15)
    for number = 1, count do
      server_record.add(
        record,
        { { name = "p" .. number, writes = 1, is_urgent = true, silence = silence } }
      )
    end
    return #tables.sorted_keys(record.urgent), record.overflowed
  end

  it("stops growing, however many newcomers wait", function()
    assert.same({ 1024, true }, { size_after(1100) })
  end)

  it("stays smaller once it has been waited out", function()
    local verdict = { seconds = 15, acknowledgements = 1 }
    assert.same({ 256, true }, { size_after(300, verdict) })
  end)
end)
