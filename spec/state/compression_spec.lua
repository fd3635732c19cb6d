local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local frame = require("tributary.core").frame
local new_player = require("spec.support.player")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local NAME, MIB = "GAME.WORLD.PLAYER.V1", 1024 * 1024

for _, kind in ipairs({ "Cosmos", "SQLite" }) do
  describe("compression on " .. kind .. " #drivers", function()
    local gateway = fixtures.gateway()
    local path, hosts, store

    before_each(function()
      path, hosts = shell.folder() .. "/game.db", {}
    end)

    after_each(function()
      for _, host in ipairs(hosts) do
        host:stop()
      end
    end)

    local function open(options)
      local definition =
        fixtures.merge({ name = NAME, history = false, compression = "zstd" }, options or {})
      definition.compression = definition.compression or nil
      local host =
        assert(tributary.open(kind == "Cosmos" and "cosmos:db/saves" or "sqlite:" .. path, {
          types = { definition },
          connection_string = gateway.connection_string,
        }))
      hosts[#hosts + 1], store = host, host.services:get("snapshot_storage_provider")
      return definition.history and host:snapshots(NAME) or host:states(NAME), host
    end

    local function stored(players)
      return store:read(players:stream("p"):at(0)).data
    end

    local function plant(players, bytes)
      local header = '{"life":"a","writes":1,"write_ids":["a"]}'
      assert(store:write(players:stream("p"):at(0), {
        data = frame.write(header, { bytes = bytes, encoding = frame.ZSTD }),
        data_content_type = "application/vnd.tributary.frame",
      }))
    end

    it("stores a player in under a quarter of the bytes, which any type reads", function()
      local players, player = open(), new_player(400)
      assert(players:save({ entity_id = "p", state = player }))
      assert.is_true(#stored(players) < #tributary.json.encode(player) / 4)
      assert.same(player, players:load("p").state)
      assert.same(player, open({ compression = false }):load("p").state)
    end)

    it("leaves a state plain that would not shrink, and takes over a bare one", function()
      assert(open({ compression = false }):save({ entity_id = "p", state = { gold = 1 } }))
      local players = open()
      assert(players:save(players:load("p")))
      assert.same(
        { bytes = '{"gold":1}', encoding = frame.PLAIN },
        frame.read(stored(players)).state
      )
    end)

    it("opens a zstd frame without a checksum", function()
      local players = open()
      plant(players, "\40\181\47\253\32\10\81\0\0" .. '{"gold":7}')
      assert.same({ gold = 7 }, players:load("p").state)
    end)

    it("holds 64 MiB before, and 1.5 MB after", function()
      local players, record = open(), { entity_id = "p", state = { ("x"):rep(60 * MIB) } }
      assert(players:save(record))
      assert.equal(60 * MIB, #players:load("p").state[1])
      record.state = { ("x"):rep(64 * MIB) }
      expect.failure("too_large", "67108864", players:save(record))
      record.state = { shell.check(shell.plain("head -c 1700000 /dev/urandom | base64 -w 0")) }
      expect.failure("too_large", "even compressed", players:save(record))
    end)

    it("refuses a frame that claims too much, lies about its size, or is damaged", function()
      local players, packed = open(), frame.compress(tributary.json.encode(new_player(30)))
      local runs = ("\2\0\16x"):rep(8000) .. "\3\0\16x" -- a gigabyte, in blocks of one repeated byte
      plant(players, "\40\181\47\253\160\0\0\0\64" .. runs)
      expect.failure("too_large", "1073741824 bytes", players:load("p"))
      for _, bytes in ipairs({
        "\40\181\47\253\160\0\0\16\0" .. runs,
        "\40\181\47\253\0\88" .. runs,
        packed:sub(1, -2),
        packed:sub(1, -2) .. string.char((packed:byte(-1) + 1) % 256),
        "",
      }) do
        plant(players, bytes)
        expect.failure("corrupt", "zstd frame", players:load("p"))
      end
    end)

    it("serves a history", function()
      local players = open({ history = true, reducers_hash = "h" })
      assert(players:save("p", 3, new_player(30)))
      assert.same({ state = new_player(30), version = 3 }, fixtures.as_saved(players:load("p")))
    end)

    it("serves leases, trades and backups, and writes nothing for an unchanged state", function()
      local players, host = open({ leases = true, backups = true })
      local first, second = assert(players:acquire("p")), assert(players:acquire("q"))
      first.state, second.state = new_player(30), new_player(40)
      assert(first:save())
      local before = stored(players)
      assert(first:save())
      assert.equal(before, stored(players))
      first.state.gold, second.state.gold = 100, 150
      assert(host:save_together({ first, second }))
      assert.same(second.state, players:load("q").state)
      assert(host:stop())

      local plain = open({ compression = false })
      assert(store:delete(plain:stream("p"):at(0)))
      assert(plain:restore("p", plain:backups("p")[1]))
      assert.same(new_player(30), plain:load("p").state)
    end)

    it("knows no other method", function()
      assert.error_matches(function()
        open({ compression = "gzip" })
      end, 'compression must be "zstd"')
    end)
  end)
end
