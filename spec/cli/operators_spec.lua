local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local json = tributary.json
local PLAYER = {
  name = "GAME.WORLD.PLAYER.V1",
  history = false,
  leases = { duration = 1 },
  compression = "zstd",
  migrations = { fixtures.merge },
  backups = { every = 0 },
}

for _, kind in ipairs({ "Cosmos", "SQLite" }) do
  describe("an operator on " .. kind .. " #once", function()
    local gateway = fixtures.gateway()
    local first, second = fixtures.stream("acc-1"), fixtures.stream("acc-2")
    local path, address, other, host, store

    local function command(...)
      return shell.command(
        "env",
        "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string,
        shell.lua,
        "lua/bin/tributary",
        ...
      )
    end

    local function exits(status, line)
      local output, actual = shell.run(line)
      assert.equal(status, actual, output)
      assert.not_matches("traceback", output)
      return output
    end

    local function succeeds(...)
      return exits(0, command(...))
    end

    local function sql(statement)
      shell.check(shell.plain(shell.command("sqlite3", path, statement)))
    end

    local function age(versions, seconds)
      fixtures.age(kind == "Cosmos" and gateway or path, versions, seconds)
    end

    local function contents(of)
      local opened, found =
        assert(tributary.open(of, { connection_string = gateway.connection_string })), {}
      local reader = opened.services:get("snapshot_storage_provider")
      for key in reader:keys():each() do
        local envelope = reader:read(key)
        found[tostring(key)] =
          { envelope.data, envelope.data_content_type, envelope.data_size_bytes }
      end
      opened:stop()
      return found
    end

    before_each(function()
      path = shell.folder() .. "/game.db"
      address, other =
        kind == "Cosmos" and "cosmos:db/saves" or "sqlite:" .. path, "sqlite:" .. path .. ".other"
      host = assert(
        tributary.open(
          address,
          { types = { PLAYER }, connection_string = gateway.connection_string }
        )
      )
      store = host.services:get("snapshot_storage_provider")
      fixtures.fill(store, first, 1, 2)
      fixtures.fill(store, second, 1, 4)
    end)

    after_each(function()
      host:stop()
    end)

    it("sees versions, sizes and ages, sorted, and what that cost", function()
      age(2, 7200)
      assert.matches(
        "VERSION  SNAPSHOTS  BYTES  AGE\n.*acc%-2 +9F2C +4 +4 +8 +%d+s\n.*acc%-1 +9F2C +2 +2 +4 +2h\n$",
        succeeds("list", address, "--long", "--sort", "size")
      )
      assert.equal(
        "acc-1",
        json.decode(succeeds("list", address, "--json", "--sort", "age"))[1].entity_id
      )
      local row = json.decode(
        succeeds("list", address, tostring(second), "--long", "--json", "--sort", "version")
      )[1]
      assert.same(
        { 4, 2, store:read(second:at(4)).etag },
        { row.version, row.data_size_bytes, row.etag }
      )
      assert.matches(
        kind == "Cosmos" and "tributary: [1-9] requests, [1-9]%.%d+ request units" or "0 requests",
        succeeds("list", address, "--stats")
      )
    end)

    it("removes only what is old, and copies only what is new", function()
      age(2, 7200)
      assert.matches("^2 copied", succeeds("copy", address, other, "--since", "1h"))
      assert.matches("^0 copied", succeeds("copy", address, other, "--since", "2999-01-01"))
      local earlier = os.date("!%Y-%m-%dT%H:%M:%SZ", os.time() - 7300)
      assert.matches(
        "^4 copied, 2 already",
        exits(0, "TZ=XXX+5 " .. command("copy", address, other, "--since", earlier))
      )
      assert.matches(
        "Would remove 2 snapshots from 1 stream",
        succeeds("delete", address, "--older-than", "1h")
      )
      assert.matches(
        "Removed 2 snapshots from 1 stream",
        succeeds("delete", address, "--older-than", "1h", "--yes")
      )
      assert.matches(
        "Removed 2 snapshots",
        succeeds("prune", address, "--older-than", "1h", "--yes")
      )
      assert.same({ second:at(3), second:at(4) }, store:keys():all())
    end)

    it("is told of a wrong command line, and of a filter that matches nothing", function()
      exits(2, command("delete", address, "--version", "2", "--yes"))
      exits(2, command("delete", address, "--older-than", "30", "--yes"))
      exits(2, command("copy", address, other, "--since", "2026-02-30"))
      exits(2, command("erase", address, "--yes"))
      assert.matches(
        "no stream matches",
        succeeds("delete", address, "--reducers-hash", "9F", "--yes")
      )
      assert.equal(6, #store:keys():all())
    end)

    it("puts a payload, and replaces one only when told to", function()
      local key = first:at(9)
      local function put(status, data, ...)
        return exits(
          status,
          command("put", address, tostring(key), ...) .. " <" .. shell.file(data)
        )
      end
      local etag = put(0, fixtures.every_byte(), "--content-type", "a/b"):match("%S+")
      assert.same(
        { fixtures.every_byte(), "a/b" },
        { store:read(key).data, store:read(key).data_content_type }
      )
      assert.matches("%-%-if%-match", put(1, "{}"))
      put(0, "[]", "--if-match", etag)
      assert.matches("precondition_failed", put(1, "{}", "--if-match", etag))
      assert.matches("empty", put(1, "", "--overwrite"))
      assert.matches("too_large", put(1, ("x"):rep(3000000), "--overwrite"))
      assert.equal("[]", store:read(key).data)
      put(0, "{}", "--overwrite")
      assert.equal("{}", store:read(key).data)
    end)

    it("looks into a held player, restores a backup, and erases the player", function()
      local players, notes = host:states(PLAYER.name), ("ab"):rep(500)
      local lease, stream = assert(players:acquire("acc-1")), tostring(players:stream("acc-1"))
      for gold = 1, 2 do
        lease.state = { gold = gold, notes = notes }
        assert(lease:save())
      end
      assert(players:send("acc-1", "hello"))
      local header = json.decode(succeeds("get", address, stream, "--header"))
      assert.same(
        { 2, '"hello"', 1 },
        { header.schema, header.mail[1].body, header.lease.duration }
      )
      assert.same(
        { gold = 2, notes = notes },
        json.decode(succeeds("get", address, stream, "--state"))
      )

      local time = succeeds("backups", address, stream):match("\n(%S+Z)")
      assert.matches("Add %-%-yes", succeeds("restore", address, stream, time))
      assert.equal(2, players:load("acc-1").state.gold)
      assert.matches(
        "not_found",
        exits(1, command("restore", address, stream, "2001-01-01", "--yes"))
      )
      succeeds("restore", address, stream, time, "--yes")
      assert.same(
        { 1, "taken" },
        { players:load("acc-1").state.gold, select(3, lease:save()).reason }
      )

      assert.matches(
        "Would remove 7 snapshots from 3 streams",
        succeeds("erase", address, "--entity", "acc-1")
      )
      assert.matches(
        "Removed 7 snapshots from 3 streams",
        succeeds("erase", address, "--entity", "acc-1", "--yes")
      )
      assert.same({ second }, store:streams():all())
    end)

    describe("with an export", function()
      local file

      before_each(function()
        local odd = fixtures.stream('\27é"\n\194\155'):at(0)
        assert(
          store:write(
            odd,
            { data = fixtures.every_byte(), data_content_type = "a/b", data_size_bytes = 1 }
          )
        )
        assert(store:write(first:at(3), { data = "" }))
        file = shell.file(succeeds("export", address))
      end)

      it("imports it unchanged, also as an editor on Windows saves it", function()
        assert.matches("^8 copied", exits(0, command("import", other, "-") .. " <" .. file))
        assert.same(contents(address), contents(other))
        local saved = shell.file("\239\187\191" .. shell.read(file):gsub("\n", "\r\n") .. "\r\n")
        assert.matches("^8 copied", succeeds("import", "cosmos:db/again", saved))
        assert.same(contents(address), contents("cosmos:db/again"))
        assert.matches("UTF%-16", exits(1, command("import", other, shell.file("\255\254{\0"))))
      end)

      it("hears the number of a cut or bad line, and gets the rest", function()
        local text = shell.read(file)
        local function import(changed)
          return exits(1, command("import", other, shell.file(changed)))
        end
        assert.matches("line 1: .*\n7 copied.* 1 failed", import("x" .. text))
        assert.matches(
          "line 1: it is longer.*0 copied, 7 already",
          import(("x"):rep(5000000) .. text)
        )
        assert.matches("line 1: its data is not base64", import(text:gsub('"data":"', "%0!", 1)))
        assert.matches("line 8: .*cut short", import(text:match("^(.*\n).-\n$")))
        assert.matches("line 8: .*ends early", import(text:match("^(.*)....\n.-\n$")))
        assert.matches("line 8: the export had 8, and 7", import(text:match("\n(.*)")))
        assert.matches("line 0: .*cut short", import(""))
      end)
    end)

    it("hears of a document without a key from each command, which does the rest", function()
      if kind == "Cosmos" then
        gateway:put("db", "saves", { id = "1", type = "snapshot", snapshotPartitionKey = "oops" })
        gateway:put(
          "db",
          "saves",
          { id = "abc", type = "snapshot", snapshotPartitionKey = tostring(first) }
        )
      else
        sql(
          ("INSERT INTO snapshots VALUES ('oops', 1, '', 0, '', 0, x''), ('%s', 'abc', '', 0, '', 0, x'')"):format(
            tostring(first)
          )
        )
      end
      for _, case in ipairs({
        { "acc%-2", command("list", address) },
        { "6 copied.* 2 failed", command("copy", address, other) },
        { '"missing":2,.*"snapshots":6}', command("export", address) },
        { "Removed 4 snapshots from 2", command("prune", address, "--yes") },
        { "Removed 2 snapshots from 2", command("delete", address, "--yes") },
      }) do
        local output = exits(1, case[2])
        assert.matches(case[1], output)
        assert.matches("'oops'", output)
        assert.equal(2, select(2, output:gsub("tributary: corrupt", "")), output)
      end
    end)

    it("copies every stream while a writer saves and prunes", function()
      local streams = {}
      for number = 1, 150 do
        streams[number] = fixtures.stream("live-" .. number)
        fixtures.fill(store, streams[number], 1, 1)
      end
      -- The copy has listed its source, and waits for the target, when the writer comes by.
      local target = "cosmos:db/backup"
      contents(target)
      gateway:script({ method = "POST", path = "backup/docs$", delay = 2 })
      gateway:requests()
      local copy = shell.start(command("copy", address, target, "--concurrency", "1"))
      fixtures.eventually(function()
        for _, request in ipairs(gateway:requests("POST")) do
          if request.path:find("backup") then
            return true
          end
        end
      end)
      for position = #streams, 1, -1 do
        fixtures.fill(store, streams[position], 2, 2)
        assert(store:prune(streams[position], {}))
      end
      local output, status = copy()
      assert.equal(0, status, output)
      assert.matches("0 failed, %d+ vanished meanwhile", output)
      local copied = contents(target)
      for _, stream in ipairs(streams) do
        assert.is_truthy(copied[tostring(stream:at(1))] or copied[tostring(stream:at(2))])
      end
    end)

    if kind == "Cosmos" then
      it("prunes streams side by side", function()
        for number = 1, 20 do
          fixtures.fill(store, fixtures.stream("more-" .. number), 1, 2)
        end
        gateway:script({ path = "docs$", skip = 1, delay = 0.5, times = 16 })
        assert.matches("Removed 24 snapshots from 22", succeeds("prune", address, "--yes"))
        assert.equal(16, gateway:most_open())
      end)
    end
  end)
end
