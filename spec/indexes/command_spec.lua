local desks = require("spec.support.desk")
local fixtures = require("spec.support.fixtures")
local indexes = require("spec.support.indexes")
local release = require("spec.support.release")
local shell = require("spec.support.shell")

local all, put = indexes.all, indexes.put

local NAME = "GAME.WORLD.PLAYER.V1"
local PLAYER =
  { name = NAME, history = false, leases = true, indexes = indexes.by("score", "guild") }
local CAST = {
  ada = { score = 300, guild = "red" },
  bo = { score = 200, guild = "42" },
  cy = { score = 100, guild = "red" },
  di = { score = 50 },
}

for _, kind in ipairs({ "Cosmos", "SQLite" }) do
  describe("indexes on " .. kind .. " #once", function()
    local gateway = fixtures.gateway()
    local desk, address, players = desks(gateway), nil, nil

    local function open(place)
      return select(2, desk.open(place, { PLAYER })):states(NAME)
    end

    local function another(container)
      return kind == "Cosmos" and desk.new_file() or "cosmos:db/" .. container
    end

    local function key(id)
      return tostring(players:stream(id))
    end

    before_each(function()
      address = kind == "Cosmos" and "cosmos:db/saves" or desk.new_file()
      players = open(address)
      put(players, CAST)
    end)

    local function find(status, ...)
      return desk.exits(status, "find", address, "--storage-name", NAME, ...)
    end

    it("are searched by `find`", function()
      assert.equal(
        'ENTITY  guild  score\nbo      "42"   200\ncy      "red"  100\ndi      -      50\n',
        find(
          0,
          "--where",
          "score<300",
          "--where",
          "score>=50",
          "--order-by",
          "score",
          "--descending"
        )
      )
      assert.equal(
        '{"entity_id":"cy","values":{"guild":"red","score":100}}\n',
        find(0, "--where", "guild=red", "--order-by", "score", "--limit", "1", "--json")
      )
      assert.equal("1\n", find(0, "--where", 'guild="42"', "--count"))
      assert.equal("0\n", find(0, "--where", "guild=42", "--count"))
      assert.matches("^Nothing matches", find(0, "--where", "guild=green"))
      assert.matches("no stream has .* '9F2C'", find(1, "--reducers-hash", "9F2C"))
      assert.matches(
        "no stream has the storage name 'A.B.V9'",
        desk.exits(1, "find", address, "--storage-name", "A.B.V9", "--count")
      )
      assert.matches("more than 256 bytes", find(1, "--where", "guild=" .. ("x"):rep(257)))
    end)

    if kind == "SQLite" then
      it("are not searched for a wrong command line", function()
        for _, condition in ipairs({ "score==5", "score=>1", "score<>1", "score=<1", "score>" }) do
          assert.matches("one of = >", find(2, "--where", condition), 1, true)
        end
        for _, condition in ipairs({ "score>.5", "score>1,000", "score=+1", "guild=007" }) do
          assert.matches("as JSON does", find(2, "--where", condition), 1, true)
        end
        for text, words in pairs({
          ["a condition is"] = { "--where", 'a"]=1' },
          ["one of = >"] = { "--where", "score" },
          ["have no order"] = { "--where", "score>true" },
          ["has two conditions"] = { "--where", "score=1", "--where", "score>0" },
          ["letters, digits"] = { "--order-by", "a b" },
          ["--descending is for"] = { "--descending" },
          ["--count excludes"] = { "--count", "--limit", "1" },
          ["unknown option"] = { "--entity", "ada" },
        }) do
          assert.matches(text, find(2, (table.unpack or rawget(_G, "unpack"))(words)), 1, true)
        end
      end)
    end

    it("are carried by `copy` and `import`, to the other provider", function()
      local copied, imported = another("copied"), another("imported")
      desk.exits(0, "copy", address, copied)
      assert.same(CAST, all(open(copied)))
      desk.exits(0, "import", imported, shell.file(desk.exits(0, "export", address)))
      assert.same(CAST, all(open(imported)))
      put(players, { ada = { score = 1 } })
      desk.exits(0, "copy", address, copied, "--overwrite", "--yes")
      assert.same(all(players), all(open(copied)))
    end)

    it("are dropped by `edit` and `put`, and come back with `restore` or a reindex", function()
      local time = assert(players:backup("ada"))
      local notice = "It is in no index until"
      assert.matches(
        notice,
        desk.exits(0, "edit", address, key("ada"), "--set", "/score=1", "--yes")
      )
      local command = desk.command("put", address, key("bo"), "--overwrite")
      assert.matches(notice, desk.line_exits(0, command .. " <" .. shell.file('{"score":2}')))
      desk.exits(0, "send", address, key("cy"), "1")
      desk.exits(0, "erase", address, "--entity", "di", "--yes")
      assert.same({ cy = CAST.cy }, all(players))
      desk.exits(0, "restore", address, key("ada"), tostring(time), "--yes")
      assert.same({ ada = CAST.ada, cy = CAST.cy }, all(players))
      assert.equal(1, players:reindex())
      assert.same({ score = 2 }, all(players).bo)
    end)

    it("are dropped, with a warning, by `restore` of a backup from before them", function()
      local _, host = desk.open(address, { { name = NAME, history = false, leases = true } })
      put(host:states(NAME), { ed = { score = 1 } })
      local time = assert(host:states(NAME):backup("ed"))
      put(players, { ed = { score = 2 } })
      assert.matches(
        "It is in no index until",
        desk.exits(0, "restore", address, key("ed"), tostring(time), "--yes")
      )
      assert.same(CAST, all(players))
    end)

    describe("beside the release aaec529 #builds", function()
      local function old(...)
        local account = "TRIBUTARY_CONNECTION_STRING=" .. gateway.connection_string
        local environment = shell.command("env", account, release.build("aaec529"))
        return shell.check(environment .. " " .. shell.command(shell.lua, ...))
      end

      local function old_program(code, ...)
        local opening = [[local tributary, store, other = require("tributary"), ...
          local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, leases = true }
          local host = assert(tributary.open(store, { types = { PLAYER } }))
          local players = host:states(PLAYER.name)
        ]]
        return old(shell.file(opening .. code .. " assert(host:stop())"), address, ...)
      end

      it("never show a value that it has made untrue", function()
        old_program([[
          assert(players:update("ada", function(player) player.score = 1 return player end))
          assert(players:delete("bo"))
          local key = players:stream("cy"):at(0)
          assert(host.services:get("snapshot_storage_provider"):write(key, { data = '{"score":3}' }))
        ]])
        assert(players:send("ada", 1)) -- which stores the header again, with the old values in it
        assert.same({ di = CAST.di }, all(players))
        assert.equal(1, players:count({ where = { score = { above = 0 } } }))
        assert.equal(2, players:reindex())
        assert.same(
          { ada = { score = 1, guild = "red" }, cy = { score = 3 }, di = CAST.di },
          all(players)
        )
      end)

      it("are filled in by a reindex after it has copied them", function()
        local target = another("copied")
        old_program(
          [[local from = host.services:get("snapshot_storage_provider")
          local copy = assert(tributary.open(other))
          for key in from:keys():each() do
            assert(copy.services:get("snapshot_storage_provider"):write(key, from:read(key)))
          end
          assert(copy:stop())]],
          target
        )
        local copies = open(target)
        assert.equal(0, copies:count())
        assert.equal(4, copies:reindex())
        assert.same(CAST, all(copies))
      end)
    end)
  end)
end
