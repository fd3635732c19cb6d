local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local TYPE = { name = "GAME.WORLD.PLAYER.V12", history = false }

describe("tributary.open #drivers", function()
  local gateway = fixtures.gateway()

  it("starts a host on each kind of store, and names the brook after the type", function()
    for _, store in ipairs({
      "cosmos:game/saves",
      "sqlite::memory:",
      "sqlite:" .. shell.folder() .. "/a b.db",
    }) do
      local host = assert(
        tributary.open(store, { types = { TYPE }, connection_string = gateway.connection_string })
      )
      assert(host:states(TYPE.name):update("p", tostring))
      assert.equal("GAME.WORLD.PLAYER", host:states(TYPE.name):stream("p").brook_name)
      assert.is_true(host:stop())
    end
    assert.equal(1, #gateway:items("game", "saves"))
  end)

  it("returns what is wrong, and never shows a connection string", function()
    assert.not_matches(
      "Key",
      expect.failure("argument", "cosmos:DATABASE", tributary.open(gateway.connection_string)).message
    )
    expect.failure("configuration", "TRIBUTARY_CONNECTION_STRING", tributary.open("cosmos:a/b"))
    expect.failure(
      "not_found",
      "",
      tributary.open(
        "cosmos:a/b",
        { connection_string = gateway.connection_string, create = false }
      )
    )
    expect.misuse("unknown option 'type'", function()
      tributary.open("sqlite::memory:", { type = TYPE })
    end)
  end)

  it("with read_only refuses every write before it is sent", function()
    for _, store in ipairs({ "cosmos:game/saves", "sqlite:" .. shell.folder() .. "/a.db" }) do
      local options = { types = { TYPE }, connection_string = gateway.connection_string }
      assert(tributary.open(store, options):states(TYPE.name):update("p", tostring))
      gateway:requests()
      local states =
        assert(tributary.open(store, fixtures.merge(options, { read_only = true }))):states(
          TYPE.name
        )
      assert.equal("nil", states:load("p").state)
      assert.equal("read_only", expect.failure("forbidden", "", states:update("p", type)).reason)
      expect.failure("forbidden", "", states:delete("p"))
      for _, request in ipairs(gateway:requests()) do
        assert.equal("GET", request.method)
      end
    end
    local client = tributary.cosmos_client(gateway.connection_string, { read_only = true })
    expect.failure("forbidden", "read_only", client:create_database_if_not_exists("other"))
    expect.failure(
      "forbidden",
      "read_only",
      client:container("game", "saves"):delete_item("a", "t")
    )
  end)
end)

describe("host:stop", function()
  it("passes its timeout on, stops every service, and returns the first failure", function()
    local stopped = {}
    local host = fixtures.host(function(_, services)
      services:add_singleton("logger", fixtures.logger())
      for number = 1, 2 do
        services:add_hosted_service(function()
          return {
            start = function() end,
            stop = function(_, options)
              stopped[#stopped + 1] = options.timeout <= 0.1 and number
              return tributary.failure("timeout", "service " .. number .. " is slow")
            end,
          }
        end)
      end
    end)
    assert(host:start())
    expect.misuse("unknown option 'bogus'", function()
      host:stop({ bogus = 1 })
    end)
    expect.failure("timeout", "service 2", host:stop({ timeout = 0.1 }))
    assert.same({ { 2, 1 }, true }, { stopped, host:stop() })
  end)
end)

describe("a public object", function()
  it("has nothing but what docs/api.md lists, and what starts with an underscore", function()
    local manual, runtime = shell.read("docs/api.md"), nil
    local silo = tributary.silo_builder():use_mississippi(function(given)
      runtime = given
    end)
    local host = tributary.open("sqlite::memory:", {
      types = {
        { name = "A.B.C.V1", history = false, leases = true },
        { name = "A.B.D.V1", reducers_hash = "" },
      },
    })
    local client, loop =
      tributary.cosmos_client({ endpoint = "https://a.example", key = "AAAA" }), tributary.loop()
    local store, states = host.services:get("snapshot_storage_provider"), host:states("A.B.C.V1")
    for _, object in ipairs({
      tributary,
      tributary.credentials,
      tributary.json,
      silo,
      silo.services,
      runtime,
      host,
      host.services,
      host.services:get("snapshot_type_registry"),
      host:snapshots("A.B.D.V1"),
      states,
      (states:acquire("p")),
      store,
      store:keys(),
      store:changes(),
      (store:follow(print)),
      client,
      client:container("d", "c"),
      loop,
      loop:spawn(type, 1),
      tributary.cancellation(),
      tributary.configuration({}),
      tributary.environment(),
      tributary.rig(host),
    }) do
      for name in pairs(fixtures.merge(fixtures.merge({}, object), getmetatable(object))) do
        assert(
          name:find("^_") or manual:find("[`.: ]" .. name .. "[`.({ ]"),
          name .. " is not in the manual"
        )
      end
    end
  end)
end)
