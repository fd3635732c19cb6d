-- HTTP's conditions, as a gateway passes them on.
local expect = require("spec.support.expect")
local hosts = require("spec.support.hosts")

local function add_one(state)
  return { count = (state and state.count or 0) + 1 }
end

local function never()
  error("it was called")
end

for _, store in ipairs({ "Cosmos", "SQLite" }) do
  describe("if_none_match on a history on " .. store .. " #drivers", function()
    local servers = hosts.servers(store)

    it("is false only while that snapshot is the latest", function()
      local snapshots, host = servers.open({ history = true, reducers_hash = "9F2C" })
      local first = assert(snapshots:save("p", 1, { count = 1 }))
      assert.same({ false }, { snapshots:load("p", { if_none_match = first }) })
      local second = assert(snapshots:save("p", 2, { count = 2 }))
      assert.equal(2, snapshots:load("p", { if_none_match = first }).version)
      assert.is_false(snapshots:load("p", { if_none_match = first, at_most = 1 }))
      servers.gateway:requests()
      assert.is_false(snapshots:load("p", { if_none_match = second }))
      for _, request in ipairs(servers.gateway:requests()) do
        assert.matches("SELECT TOP 1 c.id, c._etag ", request.body, 1, true)
      end
      assert(snapshots:save("p", 2, { count = 3 }, { overwrite = true }))
      assert.equal(3, snapshots:load("p", { if_none_match = second }).state.count)
      assert(host:erase("p"))
      expect.absent(snapshots:load("p", { if_none_match = second }))
      expect.failure("argument", "blank", snapshots:load("p", { if_none_match = "" }))
    end)
  end)
end

for store in pairs(hosts.STORES) do
  for kind, definition in pairs({ bare = {}, framed = { operation_ids = 9, backups = true } }) do
    describe(("if_match on a %s state on %s #drivers"):format(kind, store), function()
      local servers, states = hosts.servers(store), nil
      local stale, current

      before_each(function()
        states = servers.open(definition)
        stale = assert(states:update("p", add_one)).etag
        current = assert(states:update("p", add_one)).etag
      end)

      it("updates only that state", function()
        for id, etag in pairs({ p = stale, absent = current, missing = "*" }) do
          expect.failure("precondition_failed", "", states:update(id, never, { if_match = etag }))
        end
        local record = assert(states:update("p", add_one, { if_match = current }))
        assert.equal(record.etag, states:load("p").etag)
        assert.equal(4, states:update("p", add_one, { if_match = "*" }).state.count)
        expect.absent(states:load("absent"))
      end)

      it("does not try again after another writer came first", function()
        local other, calls = servers.open(definition), 0
        local function overtaken(state)
          calls = calls + 1
          assert(other:update("p", add_one))
          return state
        end
        local options = { if_match = current, max_attempts = 1 }
        expect.failure("precondition_failed", "stale", states:update("p", overtaken, options))
        assert.same({ 1, 3 }, { calls, states:load("p").state.count })
      end)

      it("deletes only that state", function()
        expect.failure("precondition_failed", "stale", states:delete("p", { if_match = stale }))
        assert.equal(2, states:load("p").state.count)
        assert.equal(definition.backups and 1 or 0, #states:backups("p"))
        assert.equal(1, states:delete("p", { if_match = current }))
        expect.absent(states:load("p"))
        for _, etag in ipairs({ current, "*" }) do
          expect.failure("precondition_failed", "", states:delete("p", { if_match = etag }))
        end
        assert.equal(0, states:delete("p"))
        assert(states:update("p", add_one))
        assert.equal(1, states:delete("p", { if_match = "*" }))
      end)

      it("refuses text that can be no etag", function()
        for _, etag in ipairs({ "", " ", "a\r\nb" }) do
          expect.failure("argument", "if_match", states:update("p", never, { if_match = etag }))
          expect.failure("argument", "if_match", states:delete("p", { if_match = etag }))
        end
      end)

      if definition.operation_ids then
        it("takes a repeated operation for a success, although its etag has gone", function()
          local options = { if_match = current, operation_id = "order-1" }
          assert(states:update("p", add_one, options))
          assert.equal(3, assert(states:update("p", never, options)).state.count)
        end)
      end
    end)
  end
end

describe("if_match on a replica that lags", function()
  local servers = hosts.servers("Cosmos")

  it("takes an etag that another server has just given out", function()
    local writer, updater, deleter = servers.open({}), servers.open({}), servers.open({})
    assert(writer:update("p", add_one))
    servers.gateway:configure({ stale_reads = true })
    local etag = assert(writer:update("p", add_one)).etag
    assert.equal(1, updater:load("p").state.count)
    etag = assert(updater:update("p", add_one, { if_match = etag })).etag
    assert.equal(1, deleter:delete("p", { if_match = etag }))
  end)

  it("takes * for a state that another server has just made", function()
    local writer, updater, deleter = servers.open({}), servers.open({}), servers.open({})
    servers.gateway:configure({ stale_reads = true })
    assert(writer:update("p", add_one) and writer:update("q", add_one))
    assert.equal(2, assert(updater:update("p", add_one, { if_match = "*" })).state.count)
    assert.equal(1, deleter:delete("q", { if_match = "*" }))
  end)
end)
