local beside = require("spec.support.beside")
local desk_jobs = require("spec.support.desk_jobs")
local desks = require("spec.support.desk")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local NAME = "GAME.WORLD.PLAYER.V1"
local STREAM = "GAME.WORLD.PLAYER|" .. NAME .. "|p|"
local KEY = "GAME.WORLD.PLAYER|p|0|" .. NAME .. "|"

for _, kind in ipairs({ "Cosmos", "SQLite" }) do
  describe("a support desk on " .. kind .. " #once", function()
    local gateway = fixtures.gateway()
    local desk, address, store, players = desks(gateway), nil, nil, nil

    before_each(function()
      address = kind == "Cosmos" and "cosmos:db/saves" or desk.new_file()
    end)

    local function open(options, ...)
      local host
      store, host =
        desk.open(address, { fixtures.merge({ name = NAME, history = false }, options) })
      players = host:states(NAME)
      for _, state in ipairs({ ... }) do
        assert(players:update("p", function()
          return state
        end))
      end
    end

    local function put(status, data, ...)
      return desk.line_exits(
        status,
        desk.command("put", address, KEY, ...) .. " <" .. shell.file(data)
      )
    end

    it("does the manual's four jobs beside a running server", function()
      desk_jobs(shell.command(shell.lua, "lua/bin/tributary"), address, gateway.connection_string)
    end)

    it("changes nothing by putting back the state that it got", function()
      open({ operation_ids = 5, compression = "zstd" }, { notes = ("ab"):rep(200) })
      local before = store:read(players:stream("p"):at(0))
      assert.matches(
        "Nothing changes",
        put(0, desk.exits(0, "get", address, STREAM, "--state"), "--overwrite")
      )
      assert.equal(before.etag, store:read(before.key).etag)
    end)

    it("keeps a .NET snapshot's content type, and a game's state JSON", function()
      open({ data_content_type = "System.Text.Json" }, { gold = 1 })
      assert.matches("\n  /gold: 1 %-> 2\n", put(0, '{"gold":2}', "--overwrite", "--dry-run"))
      assert.equal(1, players:load("p").state.gold)
      put(0, '{"gold":2}', "--overwrite")
      assert.equal("System.Text.Json", store:read(players:stream("p"):at(0)).data_content_type)
      open({ leases = true }, { gold = 3 })
      assert.matches("standard input is not", put(1, '{"gold":', "--overwrite"))
    end)

    it("edits fields by either kind of path, and leaves the rest exactly as it was", function()
      open(
        {},
        tributary.json.decode('{"a/b":1,"bag":[1,2,3],"empty":[],"none":null,"pet":{"name":"x"}}')
      )
      desk.exits(
        0,
        "edit",
        address,
        STREAM,
        "--remove",
        "bag[0]",
        "--set",
        "/a~1b=false",
        "--set",
        'pet.name="y=z"',
        "--set",
        "/empty/-={}",
        "--yes"
      )
      local expected = '{"a/b":false,"bag":[2,3],"empty":[{}],"none":null,"pet":{"name":"y=z"}}'
      assert.equal(expected, desk.exits(0, "get", address, STREAM))
      assert.matches(
        "has no /Pet",
        desk.exits(
          1,
          "edit",
          address,
          STREAM,
          "--set",
          "/pet/age=1",
          "--set",
          "/Pet/name=1",
          "--yes"
        )
      )
      assert.matches(
        "has no /bag/2",
        desk.exits(1, "edit", address, STREAM, "--remove", "/bag/2", "--yes")
      )
      assert.matches(
        "double quotes",
        desk.exits(2, "edit", address, STREAM, "--set", "/pet/name=Rex", "--yes")
      )
      assert.matches(
        "not_found",
        desk.exits(1, "edit", address, (STREAM:gsub("|p|", "|q|")), "--set", "/a=1", "--yes")
      )
      assert.equal(expected, desk.exits(0, "get", address, STREAM))
    end)

    it("refuses a damaged frame, and a version beside a state, which prune then spares", function()
      open({ leases = true }, { gold = 1 })
      local stream = players:stream("p")
      local before = store:read(stream:at(0))
      assert.matches("damaged frame", put(1, before.data:sub(1, 40), "--overwrite"))
      local line = desk.command("put", address, tostring(stream:at(1))) .. " <" .. shell.file("{}")
      assert.matches("version 0", desk.line_exits(1, line))
      assert(store:write(stream:at(1), { data = "{}" }))
      assert.matches("left alone", desk.exits(1, "prune", address, "--yes"))
      assert.equal(before.etag, store:read(stream:at(0)).etag)
    end)

    it("puts an older state back with its schema, so that it is migrated", function()
      open({ backups = true }, { gold = 1 })
      open({
        backups = true,
        migrations = {
          function(player)
            player.coins = player.gold
          end,
        },
      }, { coins = 9 })
      assert.matches(
        "schema 1, and the state 2",
        desk.exits(0, "get", address, STREAM, "--backup", "0s")
      )
      assert.matches("give %-%-schema", put(0, '{"gold":1}', "--overwrite", "--dry-run"))
      put(0, '{"gold":1}', "--overwrite", "--schema", 1)
      assert.equal(1, players:load("p").state.coins)
    end)

    it("edits only what it expects, and says that a message is a repeat", function()
      open({ leases = true }, { bag = { "a", "b" } })
      assert.matches(
        "expected",
        desk.exits(
          1,
          "edit",
          address,
          STREAM,
          "--expect",
          '/bag/0="b"',
          "--remove",
          "/bag/0",
          "--yes"
        )
      )
      desk.exits(
        0,
        "edit",
        address,
        STREAM,
        "--expect",
        '/bag/0="a"',
        "--remove",
        "/bag/0",
        "--yes"
      )
      assert.same({ "b" }, players:load("p").state.bag)
      desk.exits(0, "send", address, STREAM, 7, "--operation-id", "t")
      assert.matches("already", desk.exits(0, "send", address, STREAM, 700, "--operation-id", "t"))
      assert.matches("1 waiting message", desk.exits(0, "erase", address, "--entity", "p"))
      assert.matches(
        "nothing was erased",
        desk.exits(1, "erase", address, "--entity", "pp", "--yes")
      )
    end)

    it("does not copy over a live player who is many writes behind the source", function()
      local leases, stage = { leases = { duration = 0.6, autosave = 600 } }, desk.new_file()
      open(leases, { gold = 1 })
      desk.exits(0, "copy", address, stage)
      local staged =
        select(2, desk.open(stage, { fixtures.merge({ name = NAME, history = false }, leases) }))
      for gold = 1, 30 do
        assert(staged:states(NAME):update("p", function()
          return { gold = gold }
        end))
      end
      local loop = tributary.loop()
      loop:spawn(players.acquire, players, "p"):wait().state.gold = 9999
      local output, status = beside(desk.command("copy", stage, address, "--overwrite"), function()
        loop:step(0.01)
      end)
      assert.equal(1, status, output)
      local lease = players:held("p")
      assert.equal(9999, (lease or players:load("p")).state.gold)
      loop:close()
    end)

    if kind == "Cosmos" then
      it("erases a first backup that is made while it runs", function()
        open({}, { gold = 1 })
        gateway:requests()
        gateway:script({ method = "DELETE", delay = 1 })
        local finish = shell.start(desk.command("erase", address, "--entity", "p", "--yes"))
        fixtures.eventually(function()
          return gateway:requests("DELETE")[1]
        end)
        assert(store:write(tributary.parse_stream_key(STREAM .. "~backups"):at(7), { data = "{}" }))
        assert.same({ 0, {} }, { select(2, finish()), store:keys():all() })
      end)
    end

    it("reads a backup, and prunes none whatever the flags", function()
      open({ backups = { every = 0 } }, { gold = 1 }, { gold = 2 }, { gold = 3 })
      local times = players:backups("p")
      assert.equal('{"gold":2}', desk.exits(0, "get", address, STREAM, "--backup", times[2]))
      desk.exits(0, "prune", address, "--yes")
      desk.exits(0, "prune", address, "--reducers-hash", "~backups", "--keep-every", 2, "--yes")
      assert.same({ times, 5 }, { players:backups("p"), #store:keys():all() })
    end)

    it(
      "erases backups whatever the filter, and refuses to spare a type that it cannot find",
      function()
        open({ reducers_hash = "h", backups = true }, { gold = 1 })
        assert.matches(
          "no stream in the store",
          desk.exits(1, "erase", address, "--entity", "p", "--except", "GAME.LEDGR.V1", "--yes")
        )
        assert.equal(3, #store:keys():all())
        desk.exits(0, "erase", address, "--entity", "p", "--reducers-hash", "h", "--yes")
        assert.same({}, store:keys():all())
      end
    )

    it("leaves the old backups of a player who still plays", function()
      open({ backups = true }, { gold = 1 })
      fixtures.age(kind == "Cosmos" and gateway or address:match(":(.*)"), 2 ^ 31, 7200)
      assert(players:save(players:load("p")))
      assert.matches("Removed 0", desk.exits(0, "delete", address, "--older-than", "1h", "--yes"))
    end)

    it("does not prune a stream whose highest version is damaged", function()
      open({})
      local damaged, well = fixtures.stream("damaged"), fixtures.stream("well")
      fixtures.fill(store, damaged, 1, 2)
      fixtures.fill(store, well, 1, 3)
      assert(
        store:write(damaged:at(3), { data = '{"cut":', data_content_type = "application/json" })
      )
      assert.matches("damaged[^\n]*left alone", desk.exits(1, "prune", address, "--yes"))
      assert.same({ { 1, 2, 3 }, { 3 } }, { store:versions(damaged), store:versions(well) })
    end)
  end)
end
