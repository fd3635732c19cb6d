local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local PLAYER = { name = "GAME.WORLD.PLAYER.V1", history = false, backups = true }

for _, kind in ipairs({ "Cosmos", "SQLite" }) do
  describe("tributary usage on " .. kind .. " #once", function()
    local gateway = fixtures.gateway()
    local desk = require("spec.support.desk")(gateway)
    local address, store, host

    local function rows(...)
      local found = {}
      for line in desk.exits(0, "usage", address, "--json", ...):gmatch("[^\n]+") do
        found[#found + 1] = assert(tributary.json.decode(line))
      end
      return found
    end

    local function save_player()
      assert(host:states(PLAYER.name):update("p", function()
        return { gold = 1 }
      end))
    end

    before_each(function()
      address = kind == "Cosmos" and "cosmos:db/saves" or desk.new_file()
      store, host = desk.open(address, { PLAYER })
      fixtures.fill(store, fixtures.stream("a", "NEW"), 1, 3)
      fixtures.fill(store, fixtures.stream("b", "NEW"), 1, 2)
      assert(store:write(fixtures.stream("a", "OLD\27"):at(1), { data = ("x"):rep(1490) }))
    end)

    it("prints a table, the largest first, and reads no snapshot", function()
      gateway:requests()
      assert.equal(
        "BROOK         STORAGE NAME           REDUCERS HASH  STREAMS  SNAPSHOTS  SIZE    SHARE\n"
          .. "BANK.ACCOUNT  BANK.ACCOUNT.STATE.V1  OLD\\u001b      1        1          1.5 kB  99%\n"
          .. "BANK.ACCOUNT  BANK.ACCOUNT.STATE.V1  NEW            2        5          10 B    1%\n"
          .. "1.5 kB in 6 snapshots of 3 streams. Backups take 0 B of that.\n",
        desk.exits(0, "usage", address)
      )
      for _, request in ipairs(gateway:requests()) do
        assert.not_matches("docs/.", request.path)
      end
    end)

    it("prints JSON Lines, filtered", function()
      assert.equal(2, #rows())
      assert.same({
        {
          brook_name = "BANK.ACCOUNT",
          snapshot_storage_name = "BANK.ACCOUNT.STATE.V1",
          reducers_hash = "NEW",
          backups = false,
          streams = 1,
          snapshots = 2,
          data_size_bytes = 4,
        },
      }, rows("--entity", "b"))
    end)

    it("tells backups from states", function()
      save_player()
      local found = rows("--entity", "p")
      assert.same({ true, false }, { found[1].backups, found[2].backups })
      assert.matches(
        ("~backups .*Backups take %d B"):format(found[1].data_size_bytes),
        desk.exits(0, "usage", address)
      )
    end)

    it("draws a bar on a terminal, and clears it before the table", function()
      local line = "LD_PRELOAD="
        .. (os.getenv("LD_PRELOAD") or "")
        .. " "
        .. desk.command("usage", address)
      assert.matches(
        "%[%-*#+%-*%] %d+\r\27%[KBROOK",
        shell.check(shell.plain(shell.command("script", "-qec", line, "/dev/null")))
      )
    end)
  end)
end
