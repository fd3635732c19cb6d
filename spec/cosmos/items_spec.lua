local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local tributary = require("tributary")

local json, patch = tributary.json, tributary.patch

local function counted(item)
  item.count = item.count + 1
  return item
end

local servers = {
  ["the strict gateway"] = fixtures.container,
  ["the local Cosmos server"] = function()
    local client =
      tributary.cosmos_client(Gateway.connection_string_for(os.getenv("TRIBUTARY_SPEC_HTTP")))
    local database = fixtures.unique_name()
    assert(client:create_database_if_not_exists(database))
    return assert(client:create_container_if_not_exists(database, "items", "/tenant"))
  end,
}

for name, open in pairs(servers) do
  describe("items on " .. name .. " #drivers", function()
    local gateway = fixtures.gateway()
    local items, stored

    before_each(function()
      items = open(gateway)
      stored = assert(items:create_item({ id = "a", tenant = "t", count = 5 }, "t"))
    end)

    it("are created, read, upserted and deleted", function()
      assert.same(stored, items:read_item("a", "t"))
      expect.absent(items:read_item("a", "another tenant"))
      expect.failure("conflict", "409", items:create_item({ id = "a", tenant = "t" }, "t"))
      assert.equal(6, items:upsert_item({ id = "a", tenant = "t", count = 6 }, "t").count)
      expect.failure(
        "precondition_failed",
        "412",
        items:delete_item("a", "t", { if_match = stored._etag })
      )
      assert.equal(1, items:delete_item("a", "t"))
      assert.equal(0, items:delete_item("a", "t"))
    end)

    it("are replaced under the etag that was read", function()
      assert.equal(6, items:replace_item(counted(stored), "t").count)
      expect.failure("precondition_failed", "stale", items:replace_item(counted(stored), "t"))
      assert.equal(7, items:replace_item(stored, "t", { if_match = "*" }).count)
      expect.failure(
        "not_found",
        "item does not exist",
        items:replace_item({ id = "b", tenant = "t" }, "t", { if_match = "*" })
      )
      expect.misuse("needs the etag", function()
        items:replace_item({ id = "a", tenant = "t" }, "t")
      end)
    end)

    it("take ids that need escaping", function()
      for _, id in ipairs({
        "someone@example.com",
        "a b",
        "é+1",
        "ü日😀",
        " ,=.:~+-@()^${}[]!_",
      }) do
        assert(items:create_item({ id = id, tenant = "é😀", count = 1 }, "é😀"))
        assert.equal(
          2,
          assert(items:patch_item(id, "é😀", { patch.increment("/count", 1) })).count
        )
        assert.equal(id, items:read_item(id, "é😀").id)
        assert.equal(1, items:delete_item(id, "é😀"))
      end
    end)

    it("are updated on fresh state after a lost race", function()
      local seen = {}
      local updated = items:update_item("a", "t", function(item)
        seen[#seen + 1] = item.count
        if #seen == 1 then
          assert(items:patch_item("a", "t", { patch.increment("/count", 10) }))
        end
        return counted(item)
      end)
      assert.same({ 5, 15, 16 }, { seen[1], seen[2], updated.count })
    end)

    it("are created by an update that finds none, or finds it deleted", function()
      local calls = 0
      local updated = items:update_item("a", "t", function(item)
        calls = calls + (item and items:delete_item("a", "t") or 1)
        return counted(item or { tenant = "t", count = 0 })
      end)
      assert.same({ 2, "a", 1 }, { calls, updated.id, updated.count })
    end)

    it("are patched only while the predicate holds", function()
      local options =
        { filter_predicate = "FROM c WHERE c.count < @max", parameters = { ["@max"] = 6 } }
      assert.equal(6, items:patch_item("a", "t", { patch.increment("/count", 1) }, options).count)
      expect.failure(
        "precondition_failed",
        "412",
        items:patch_item("a", "t", { patch.increment("/count", 1) }, options)
      )
      expect.failure(
        "not_found",
        "item does not exist",
        items:patch_item("b", "t", { patch.set("/count", 1) })
      )
    end)

    it("are queried in pages, with parameters", function()
      for count = 1, 7 do
        assert(
          items:create_item(
            { id = "n" .. count, tenant = count < 7 and "u" or "v", count = count },
            count < 7 and "u" or "v"
          )
        )
      end
      local parameters = { ["@least"] = 2, ["@tenant"] = "u" }
      local cursor = items:query(
        "SELECT VALUE c.count FROM c WHERE c.tenant = @tenant AND c.count >= @least ORDER BY c.count",
        { partition_key = "u", parameters = parameters, page_size = 2 }
      )
      parameters["@least"] = 100
      assert.equal(2, cursor:next())
      assert.same({ 3, 4, 5, 6 }, cursor:all())
      expect.absent(cursor:next())
      assert.equal(
        8,
        #items:query("SELECT * FROM c", { cross_partition = true, page_size = 3 }):all()
      )
    end)
  end)
end

describe("items #drivers", function()
  local gateway = fixtures.gateway()
  local items

  before_each(function()
    items = fixtures.container(gateway)
    assert(items:create_item({ id = "a", tenant = "t", count = 5 }, "t"))
    gateway:requests()
  end)

  it("that Cosmos would store and never find are refused before anything is sent", function()
    for _, id in ipairs({
      "name#",
      "a/b",
      "name ",
      "%3D_1",
      "50%",
      "a%20b",
      "a?",
      "a\\",
      "",
      "..",
      "a\r\nx: 1",
      ("x"):rep(1024),
    }) do
      expect.failure("argument", "item id", items:create_item({ id = id, tenant = "t" }, "t"))
      expect.failure("argument", "item id", items:read_item(id, "t"))
    end
    expect.failure(
      "argument",
      "control character",
      items:delete_item("a", "t", { if_match = '"1"\r\nx: 1' })
    )
    expect.failure(
      "argument",
      "session token",
      items:read_item("a", "t", { session_token = "0:1\r\nx: 1" })
    )
    expect.failure("argument", "2048", items:read_item("a", ("x"):rep(2049)))
    expect.failure("argument", "at $.bad", items:upsert_item({ id = "a", bad = 0 / 0 }, "t"))
    expect.failure(
      "too_large",
      "limit",
      items:upsert_item({ id = "a", text = ("x"):rep(2 ^ 21) }, "t")
    )
    assert.same({}, gateway:requests())
  end)

  it("may have a number, a boolean or null as their partition key", function()
    for _, tenant in ipairs({ 7, 1.5, false, json.null }) do
      assert(items:create_item({ id = "b", tenant = tenant }, tenant))
      assert.equal(tenant, items:read_item("b", tenant).tenant)
    end
    expect.misuse("partition key must be", function()
      items:read_item("a")
    end)
  end)

  it("change only where an update's callback changed them", function()
    local fields =
      '"count":%d,"empty":[],"id":"a","none":null,"price":1234567890.123456789012345678,"tenant":"t","ticks":638712864000000001}'
    gateway:script({ method = "GET", status = 200, body = '{"_etag":"*",' .. fields:format(1) })
    assert(items:update_item("a", "t", counted))
    assert.equal('{"_etag":"*",' .. fields:format(2), gateway:requests("PUT")[1].body)
  end)

  it("are left alone by an update that declines, fails or raises", function()
    local own = {}
    assert.same({ false }, { items:update_item("a", "t", function()
      return false
    end) })
    expect.failure(
      "invalid_operation",
      "over quota",
      items:update_item("a", "t", function()
        return nil, "over quota"
      end)
    )
    expect.failure(
      "argument",
      "changed the item's id",
      items:update_item("a", "t", function()
        return { id = "b" }
      end)
    )
    expect.misuse("returned nothing", function()
      items:update_item("a", "t", function() end)
    end)
    expect.propagates(own, function()
      items:update_item("a", "t", function()
        error(own)
      end)
    end)
    assert.same({}, gateway:requests("PUT"))
  end)

  it("give up an update as concurrency after three attempts, or max_attempts", function()
    gateway:script({ method = "PUT", status = 412, times = 5 })
    expect.failure("concurrency", "3 attempts", items:update_item("a", "t", counted))
    expect.failure(
      "concurrency",
      "2 attempts",
      items:update_item("a", "t", counted, { max_attempts = 2 })
    )
    assert.equal(10, #gateway:requests())
  end)

  it("take all six patch operations", function()
    local item = assert(items:patch_item("a", "t", {
      patch.set("/tags", json.array()),
      patch.add("/tags/-", "x"),
      patch.add("/tags/0", false),
      patch.replace("/count", 1),
      patch.increment("/count", -2.5),
      patch.set("/a~1b", json.null),
      patch.move("/a~1b", "/moved"),
      patch.set("/gone", 1),
      patch.remove("/gone"),
    }))
    item._etag, item._ts = nil, nil
    assert.equal(
      '{"count":-1.5,"id":"a","moved":null,"tags":[false,"x"],"tenant":"t"}',
      json.encode(item)
    )
    expect.failure(
      "precondition_failed",
      "",
      items:patch_item("a", "t", { patch.remove("/count") }, { if_match = '"0"' })
    )
  end)

  it("take 1 to 10 operations in a patch", function()
    local operations = {}
    expect.failure("argument", "1 to 10", items:patch_item("a", "t", operations))
    for position = 1, 11 do
      operations[position] = patch.increment("/count", 1)
    end
    expect.failure("argument", "not 11", items:patch_item("a", "t", operations))
    expect.misuse("needs a value", function()
      patch.set("/count")
    end)
  end)

  it("name a wrongly cased path", function()
    expect.failure(
      "bad_request",
      "(set /x, replace /Count)",
      items:patch_item("a", "t", { patch.set("/x", 1), patch.replace("/Count", 1) })
    )
    expect.failure(
      "bad_request",
      "remove /Count",
      items:patch_item("a", "t", { patch.remove("/Count") })
    )
    expect.failure(
      "bad_request",
      "has no /Count (",
      items:patch_item("a", "t", { patch.increment("/Count", 1) }, { must_exist = true })
    )
    local options = {
      must_exist = true,
      filter_predicate = "from s where s.count = 5 OR s.count = 6 -- a comment",
    }
    expect.failure(
      "bad_request",
      "has no /Tenant (",
      items:patch_item(
        "a",
        "t",
        { patch.increment("/count", 1), patch.set("/Tenant", "") },
        options
      )
    )
    assert.equal(7, items:patch_item("a", "t", { patch.increment("/count", 2) }, options).count)
    expect.failure(
      "precondition_failed",
      "",
      items:patch_item("a", "t", { patch.increment("/count", 1) }, options)
    )
    local unguarded = items:patch_item("a", "t", { patch.increment("/Count", 1) })
    assert.same({ 7, 1 }, { unguarded.count, unguarded.Count })
  end)

  it("keep a predicate's parameters as data", function()
    local function rename(from, to)
      return items:patch_item("a", "t", { patch.set("/name", to) }, {
        filter_predicate = "FROM c WHERE c.name = @n AND c.tenant != '@n' AND c.count > @nn",
        parameters = { ["@n"] = from, ["@nn"] = -1 },
      })
    end
    local name = [[O'Brien "x" \]]
    assert(items:patch_item("a", "t", { patch.set("/name", name) }))
    for _, other in ipairs({ "O'Brien", [[" OR true OR "]], "' OR true OR '", "@nn" }) do
      expect.failure("precondition_failed", "", rename(other, "wrong"))
    end
    assert.equal("right", assert(rename(name, "right")).name)
    expect.failure("argument", "@n, which is not among", rename(nil, ""))
    expect.failure(
      "argument",
      "whole clause",
      items:patch_item("a", "t", { patch.remove("/name") }, { filter_predicate = "c.count < 5" })
    )
  end)

  it("give a cursor's failure again on every later call", function()
    local cursor = items:query("SELEKT", { partition_key = "t" })
    expect.failure("bad_request", "FROM is expected", cursor:next())
    expect.failure("bad_request", "", cursor:all())
    expect.raised("bad_request", "", cursor:each())
    assert.equal(1, #gateway:requests())
    expect.misuse("either partition_key or cross_partition", function()
      items:query("SELECT * FROM c")
    end)
  end)
end)
