local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local PLAYER = {
  name = "GAME.WORLD.PLAYER.V1",
  history = false,
  default = function()
    return { gold = 0 }
  end,
}
local ACCOUNT = { name = "BANK.ACCOUNT.STATE.V1", reducers_hash = "9F2C", default = PLAYER.default }

for _, kind in ipairs({ "Cosmos", "SQLite" }) do
  describe("reading less on " .. kind .. " #drivers", function()
    local gateway = fixtures.gateway()
    local path, host, store, players, accounts, reports

    before_each(function()
      path, reports = shell.folder() .. "/game.db", {}
      host = assert(tributary.open(kind == "Cosmos" and "cosmos:db/saves" or "sqlite:" .. path, {
        types = { PLAYER, ACCOUNT },
        connection_string = gateway.connection_string,
        client = {
          on_request = function(report)
            reports[#reports + 1] = report
          end,
        },
      }))
      store, players, accounts =
        host.services:get("snapshot_storage_provider"),
        host:states(PLAYER.name),
        host:snapshots(ACCOUNT.name)
    end)

    after_each(function()
      host:stop()
    end)

    local function age(versions, seconds)
      fixtures.age(kind == "Cosmos" and gateway or path, versions, seconds)
    end

    it("a load has the etag and the time, and is false when nothing is newer", function()
      local etag = assert(accounts:save("a", 7, { text = ("x"):rep(50000) }))
      local snapshot = accounts:load("a", { newer_than = 6 })
      assert.same({ 7, etag }, { snapshot.version, snapshot.etag })
      assert.near(os.time(), snapshot.modified_at, 60)
      local client = kind == "Cosmos"
        and host.services:get_keyed(
          "cosmos_client",
          tributary.snapshot_cosmos_defaults.cosmos_client_service_key
        )
      local before = client and client:stats().bytes_received
      assert.same({ false, false, false }, {
        accounts:load("a", { newer_than = 7 }),
        accounts:load("a", { newer_than = 8 }),
        (accounts:load("none", { newer_than = 0 })),
      })
      assert.is_true(not client or client:stats().bytes_received - before < 1000)
      expect.failure("argument", "", accounts:load("a", { newer_than = -1 }))

      assert(players:save(players:load("p")))
      assert.near(os.time(), players:load("p").modified_at, 60)
    end)

    it(
      "load_many gives a table by id, without the absent, or else a failure that names one",
      function()
        assert(
          players:save({ entity_id = "p", state = { gold = 1 } })
            and accounts:save("a", 3, { gold = 2 })
        )
        assert.same({ p = players:load("p") }, players:load_many({ "p", "none", "p" }))
        assert.same({ a = accounts:load("a") }, accounts:load_many({ "none", "a" }))
        assert.same({}, players:load_many({}))
        assert(players:save(players:load_many({ "p" }).p))
        assert(store:write(players:stream("bad"):at(0), { data = "{" }))
        assert.equal(
          "bad",
          expect.failure("corrupt", "", players:load_many({ "p", "bad" })).entity_id
        )
      end
    )

    it("entries have everything but the payload, and can start from a time", function()
      local stream = fixtures.stream()
      fixtures.fill(store, stream, 1, 2)
      assert(store:write(stream:at(3), { data = "abc", data_content_type = "a/b" }))
      age(2, 1000)
      local envelope = store:read(stream:at(3))
      envelope.data, envelope.reducer_hash = nil, nil
      assert.same(
        { envelope },
        store:entries({ entity_id = "acc-1" }, { since = envelope.modified_at }):all()
      )
      assert.equal(3, #store:entries():all())
    end)

    it("prune spares what is younger", function()
      local stream = fixtures.stream()
      fixtures.fill(store, stream, 1, 6)
      age(3, 1000)
      assert.equal(2, store:prune(stream, { 2 }, { older_than = 500 }))
      assert.same({ 2, 4, 5, 6 }, store:versions(stream))
    end)

    if kind == "Cosmos" then
      it("40 loads are under way at once", function()
        local ids = {}
        for number = 1, 40 do
          ids[number] = "p" .. number
        end
        gateway:script({ path = "docs/0$", delay = 1, times = 40 })
        assert.same({}, players:load_many(ids))
        assert.equal(40, gateway:most_open())
      end)

      it("on_request can bill by type", function()
        reports = {}
        assert(
          accounts:save("a", 1, {})
            and accounts:load("a")
            and store:delete_all(accounts:stream("a"))
        )
        for _, report in ipairs(reports) do
          assert.same(
            { gateway.https, "db", "saves", ACCOUNT.name },
            { report.endpoint, report.database, report.container, report.snapshot_type }
          )
        end
        assert.equal(4, #reports)
      end)

      it("a host whose start failed serves calls once Cosmos is back", function()
        gateway:chaos({ seed = 1, rate = 1, rules = { { status = 503 } } })
        local late = fixtures.cosmos_host(gateway.connection_string, {
          snapshot = { database_id = "db", container_id = "saves" },
          compose = function(runtime)
            runtime:add_snapshot_type(PLAYER)
          end,
        })
        expect.failure("unavailable", "", late:start())
        gateway:chaos()
        assert(late:states(PLAYER.name):save({ entity_id = "p", state = {} }))
        assert(late:start() and late:stop())
      end)
    end
  end)
end
