-- The type options, on each kind of store.
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local function set(gold)
  return function()
    return { gold = gold }
  end
end

local function earn(player)
  return { gold = (player and player.gold or 0) + 1 }
end

local function to_coins(player)
  return { coins = player.gold }
end

for store in pairs(hosts.STORES) do
  describe("a type on " .. store .. " #drivers", function()
    local servers = hosts.servers(store)
    local open = servers.open

    it("has a default, whose failure is not taken for no state", function()
      assert.same({ gold = 7 }, open({ default = set(7) }):load("p").state)
      assert.same({ gold = 9 }, open({ default = set(7) }):load("p", { default = set(9) }).state)
      local players = open({
        default = function()
          return nil, "no template"
        end,
      })
      expect.failure("invalid_operation", "no template", players:load("p"))
      expect.failure("invalid_operation", "no template", players:update("p", error))
    end)

    it("never stores a state that is not valid", function()
      local players = open({
        validate = function(player)
          return player.gold >= 0, "gold is negative"
        end,
      })
      assert(players:update("p", set(1)))
      expect.failure("argument", "gold is negative", players:update("p", set(-1)))
      expect.failure(
        "argument",
        "gold is negative",
        players:save({ entity_id = "q", state = { gold = -1 } })
      )
      assert.same({ '{"gold":1}' }, { servers.payload("p"), servers.payload("q") })
    end)

    it("deletes a state with its backups, and erases an entity from every type", function()
      local players, host = open(
        { backups = true },
        { name = "GAME.WORLD.PET.V1", history = false }
      )
      local pets = host:states("GAME.WORLD.PET.V1")
      assert(players:update("p", earn) and players:update("q", earn) and pets:update("p", earn))
      assert.same({ 1, 0, {} }, { players:delete("q"), players:delete("q"), players:backups("q") })
      assert.equal(1, #players:backups("p"))
      assert.equal(2, host:erase("p"))
      assert.same({ {}, {} }, { { players:load("p"), pets:load("p") }, players:backups("p") })
    end)

    it("keeps so many backups, at most so often, and restores one with its schema", function()
      local players = open({ backups = { every = 0, keep = 3 } })
      for gold = 1, 5 do
        assert(players:update("p", set(gold)))
      end
      local times = assert(players:backups("p"))
      assert.same({ 3, '{"gold":5}' }, { #times, servers.payload("p") })

      local upgraded = open({ backups = { every = 3600 }, migrations = { to_coins } })
      assert(upgraded:save(upgraded:load("p")))
      assert.same(times, upgraded:backups("p"))
      assert.same({ coins = 3 }, upgraded:restore("p", times[1]).state)
      assert.same({ coins = 3 }, upgraded:load("p").state)
      expect.failure("not_found", "no backup", upgraded:restore("p", 5))
    end)

    it("migrates a bare payload on load, and leaves a newer schema alone", function()
      local old, new =
        open({}), open({ migrations = {
          to_coins,
          function(player)
            player.level = 1
          end,
        } })
      local stale = assert(old:update("p", set(5)))
      local record = assert(new:load("p"))
      assert.same(
        { { coins = 5, level = 1 }, '{"gold":5}' },
        { record.state, servers.payload("p") }
      )
      assert(new:save(record))
      assert.same({ 3, record }, { servers.header("p").schema, fixtures.as_saved(new:load("p")) })

      local before = servers.payload("p")
      assert.equal(
        "newer_schema",
        expect.failure("invalid_operation", "schema 3", old:load("p")).reason
      )
      expect.failure("invalid_operation", "schema 3", old:update("p", earn))
      expect.failure(
        "invalid_operation",
        "schema 3",
        old:save({ entity_id = "p", state = 1, etag = record.etag })
      )
      expect.failure("precondition_failed", "", old:save(stale))
      assert.equal(before, servers.payload("p"))
    end)

    it("remembers so many operation ids", function()
      local players = open({ operation_ids = 2 })
      for _, id in ipairs({ "a", "a", "b", "a", "c", "b" }) do
        assert(players:update("p", earn, { operation_id = id }))
      end
      assert.equal(3, players:update("p", error, { operation_id = "c" }).state.gold)
      assert.equal(4, players:update("p", earn, { operation_id = "a" }).state.gold)
      expect.misuse("operation_ids", function()
        open({}):update("p", earn, { operation_id = "a" })
      end)
    end)

    it("that has not opted in reads a frame, and drops nothing of its header", function()
      local frame, framed, plain, host =
        require("tributary.core").frame, open({ operation_ids = 5 }), open({})
      assert(framed:update("p", earn, { operation_id = "a" }))
      local header = fixtures.merge(servers.header("p"), { future = { 1, 2 } })
      local payload =
        frame.write(tributary.json.encode(header), { encoding = 1, bytes = '{"gold":1}' })
      local envelope = { data = payload, data_content_type = "application/vnd.tributary.frame" }
      local etag =
        host.services:get("snapshot_storage_provider"):write(plain:stream("p"):at(0), envelope, {})

      assert(plain:save({ entity_id = "p", state = { gold = 2 }, etag = etag }))
      assert(plain:save(plain:load("p")) and plain:update("p", earn))
      header = servers.header("p")
      assert.same(
        { { 1, 2 }, { "a" }, 3 },
        { header.future, header.operations, plain:load("p").state.gold }
      )
    end)

    it("loads false while if_none_match is the etag", function()
      local players = open({})
      local etag = players:update("p", earn).etag
      assert.same({ false }, { players:load("p", { if_none_match = etag }) })
      assert(players:update("p", earn))
      assert.equal(2, players:load("p", { if_none_match = etag }).state.gold)
    end)
  end)
end

describe("a framed type whose replies are lost #drivers", function()
  local servers = hosts.servers("Cosmos")
  local gateway = servers.gateway

  it("finds out what happened, for a first state too", function()
    local players = servers.open({ operation_ids = 1 })
    local rules = {
      { method = "PUT", drop = "after" },
      { method = "POST", drop = "after" },
      { drop = "before" },
      { status = 503, apply = true },
    }
    gateway:chaos({ seed = 3, rate = 0.5, rules = rules })
    for number = 1, 100 do
      assert(players:update("p" .. number % 20, earn))
    end
    assert.is_true(gateway:chaos() > 50)
    for number = 0, 19 do
      assert.equal(5, players:load("p" .. number).state.gold)
    end
  end)

  it("does so with a history", function()
    local accounts =
      servers.open({ history = true, reducers_hash = "H", migrations = { to_coins } })
    gateway:script({ method = "POST", drop = "after" })
    assert(accounts:save("a", 1, { coins = 1 }))
    gateway:script({ method = "POST", drop = "before" })
    expect.failure("conflict", "", accounts:save("a", 1, { coins = 2 }))
    assert.same({ state = { coins = 1 }, version = 1 }, fixtures.as_saved(accounts:load("a")))
  end)
end)

describe("a framed write whose reply is lost while others write", function()
  local function race(applied, others)
    local provider, types =
      hosts.custom_provider(), { { name = "A.B.C.V1", history = false, operation_ids = 1 } }
    local ours, theirs =
      hosts.on_provider(provider, types):states("A.B.C.V1"),
      hosts.on_provider(provider, types):states("A.B.C.V1")
    local record, write = assert(ours:update("p", earn)), provider.write
    function provider.write(...)
      provider.write = write
      assert(not applied or write(...))
      others(theirs)
      return nil, "no reply", { code = "outcome_unknown" }
    end
    return ours, ours:save(record)
  end

  local function times(count)
    return function(players)
      for _ = 1, count do
        assert(players:update("p", earn))
      end
    end
  end

  it("was applied if its id is there, and then has no current etag", function()
    local players, record = race(true, times(15))
    expect.failure("precondition_failed", "", players:save(record))
  end)

  it("was not if another id has its number", function()
    expect.failure("precondition_failed", "another writer", select(2, race(false, times(16))))
  end)

  it("is unknown once its number is forgotten, or the record was deleted", function()
    expect.failure("outcome_unknown", "", select(2, race(true, times(16))))
    expect.failure(
      "outcome_unknown",
      "",
      select(
        2,
        race(true, function(players)
          assert(players:delete("p"))
          times(3)(players)
        end)
      )
    )
  end)
end)
