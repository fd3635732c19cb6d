local cjson = require("cjson")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")

local ACCOUNT, PLAYER, LOSSY =
  "BANK.ACCOUNT.STATE.V1", "GAME.WORLD.PLAYER.V1", "GAME.WORLD.LOSSY.V1"

local function add_types(runtime)
  runtime:add_snapshot_type({ name = ACCOUNT, brook_name = "BANK.ACCOUNT", reducers_hash = "9F2C" })
  runtime:add_snapshot_type({ name = PLAYER, brook_name = "GAME.WORLD", history = false })
  runtime:add_snapshot_type({
    name = LOSSY,
    brook_name = "GAME.WORLD",
    history = false,
    serializer = cjson,
    data_content_type = "text/cjson",
  })
end

local function new_player()
  return { gold = 0 }
end

local function earn(player)
  return { gold = player.gold + 1 }
end

for _, provider in ipairs({ fixtures.providers[1], fixtures.providers[2], fixtures.providers[3] }) do
  describe("typed state on " .. provider.name .. " #drivers", function()
    local gateway = fixtures.gateway()
    local host, store, accounts, players

    before_each(function()
      host = provider.open(gateway, add_types)
      store, accounts, players =
        fixtures.store_of(host), host:snapshots(ACCOUNT), host:states(PLAYER)
    end)

    after_each(function()
      host:stop()
    end)

    it("keeps a history, each version written once", function()
      expect.absent(accounts:load("acc-1"))
      assert(accounts:save("acc-1", 10, { balance = 1 }))
      assert(accounts:save("acc-1", 50, { balance = 2 }))
      expect.failure("conflict", "", accounts:save("acc-1", 50, { balance = 3 }))
      assert.same(
        { state = { balance = 2 }, version = 50 },
        fixtures.as_saved(accounts:load("acc-1"))
      )
      assert.same(
        { state = { balance = 1 }, version = 10 },
        fixtures.as_saved(accounts:load("acc-1", { at_most = 40 }))
      )
      assert(accounts:save("acc-1", 50, false, { overwrite = true }))
      assert.same({ state = false, version = 50 }, fixtures.as_saved(accounts:load("acc-1")))
      assert.equal(fixtures.stream(), accounts:stream("acc-1"))
      assert.equal("application/json", store:latest(fixtures.stream()).data_content_type)
    end)

    it("keeps one current value as version 0, guarded by its etag", function()
      expect.absent(players:load("p"))
      local first, second =
        players:load("p", { default = new_player }), players:load("p", { default = new_player })
      assert.same({ entity_id = "p", state = { gold = 0 } }, first)
      assert(players:save(first))
      expect.failure("conflict", "", players:save(second))
      second = players:load("p", { default = error })
      first.state.gold = 5
      assert(players:save(first))
      expect.failure("precondition_failed", "", players:save(second))
      assert.same(first, fixtures.as_saved(players:load("p")))
      assert.equal(
        "GAME.WORLD|p|0|GAME.WORLD.PLAYER.V1|",
        tostring(store:latest(players:stream("p")).key)
      )
    end)

    it("updates on fresh state after a lost race", function()
      local calls = 0
      local record = players:update("p", function(player)
        calls = calls + 1
        if calls <= 2 then
          assert(players:update("p", earn, { default = new_player }))
        end
        return earn(player or new_player())
      end)
      assert.same({ 3, 3 }, { calls, record.state.gold })
      assert.same(record, fixtures.as_saved(players:load("p")))
      assert.is_false(players:update("p", function()
        return false
      end))
    end)

    it("is corrupt when it does not decode, and is never replaced by the default", function()
      for _, states in ipairs({ players, host:states(LOSSY) }) do
        local key = states:stream("p"):at(0)
        assert(store:write(key, { data = '{"gold":' }))
        expect.failure("corrupt", tostring(key), states:load("p", { default = new_player }))
        expect.failure(
          "corrupt",
          "does not decode",
          states:update("p", earn, { default = new_player })
        )
        assert.equal('{"gold":', store:read(key).data)
      end
      assert(store:write(fixtures.stream():at(1), { data = "\255" }))
      expect.failure("corrupt", "", accounts:load("acc-1"))
    end)

    it("uses the type's own serializer", function()
      local lossy = host:states(LOSSY)
      assert(lossy:save({ entity_id = "p", state = { gold = 1 } }))
      assert.same({ gold = 1 }, lossy:load("p").state)
      assert.equal("text/cjson", store:latest(lossy:stream("p")).data_content_type)
      expect.failure("argument", "does not encode", lossy:save({ entity_id = "q", state = print }))
    end)

    it("refuses bad content", function()
      expect.failure(
        "argument",
        "at $.gold",
        players:save({ entity_id = "p", state = { gold = 0 / 0 } })
      )
      expect.failure("argument", "'|'", players:load("a|b", { default = new_player }))
      expect.failure("argument", "version", accounts:save("acc-1", -1, {}))
      expect.absent(players:load("p"))
    end)
  end)
end

describe("snapshot types", function()
  local function compose(definition)
    return function()
      fixtures.host(function(runtime)
        add_types(runtime)
        runtime:add_snapshot_type(definition)
      end)
    end
  end

  it("are in the registry by name", function()
    local registry = fixtures.host(add_types).services:get("snapshot_type_registry")
    assert.same({ ACCOUNT, LOSSY, PLAYER }, registry:names())
    assert.equal("BANK.ACCOUNT", registry:get(ACCOUNT).brook_name)
    assert.is_nil(registry:get("A.B.C.V1"))
  end)

  it("need a name of the form APP.MODULE.NAME.Vn, once, and a hash for a history", function()
    for _, name in ipairs({ "A.B.C", "a.B.C.V1", "A.B.C.V0", "A.B.C.D.V1" }) do
      expect.raised(
        "argument",
        "storage name",
        compose({ name = name, brook_name = "B", history = false })
      )
    end
    expect.raised(
      "invalid_operation",
      "twice",
      compose({ name = PLAYER, brook_name = "B", history = false })
    )
    expect.misuse("reducers_hash", compose({ name = "A.B.C.V1", brook_name = "B" }))
  end)

  it("have a history or a current value, never both", function()
    local host = fixtures.host(add_types)
    for text, fn in pairs({
      ["use host:snapshots"] = { host.states, ACCOUNT },
      ["use host:states"] = { host.snapshots, PLAYER },
      ["add_snapshot_type"] = { host.states, "A.B.C.V1" },
    }) do
      expect.raised("invalid_operation", text, function()
        fn[1](host, fn[2])
      end)
    end
  end)

  it("ask a custom provider only for what it has, and never take its failure for absent", function()
    local host = fixtures.host(function(runtime, services)
      add_types(runtime)
      services:add_singleton("snapshot_storage_provider", {
        format = "plain",
        read = function()
          return nil, "the disk is away"
        end,
        write = function()
          return true
        end,
      })
    end)
    local accounts, players = host:snapshots(ACCOUNT), host:states(PLAYER)
    assert(accounts:save("a", 1, {}, { overwrite = true }))
    expect.failure("unavailable", "the disk is away", players:load("p", { default = new_player }))
    expect.raised("invalid_operation", "`latest`, which the 'plain' provider", function()
      accounts:load("a")
    end)
    expect.raised("invalid_operation", "supports_conditions", function()
      accounts:save("a", 1, {})
    end)
    expect.raised("invalid_operation", "supports_conditions", function()
      players:update("p", earn)
    end)
  end)
end)
