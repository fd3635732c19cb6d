local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local ranged = require("spec.support.ranged")
local tributary = require("tributary")

local no_key, sequence, sorted = tributary.no_key, ranged.sequence, ranged.sorted

describe("partition keys #drivers", function()
  local gateway = fixtures.gateway()
  local PATHS = { "/tenant", "/level", "/user/name" }

  local function connect()
    return assert(tributary.cosmos_client(gateway.connection_string, fixtures.client_options()))
  end

  local function create()
    local client = connect()
    assert(client:create_database_if_not_exists("db"))
    return assert(client:create_container_if_not_exists("db", "items", PATHS)), client
  end

  it("can be hierarchical", function()
    local items, client = create()
    assert.same(
      { paths = PATHS, kind = "MultiHash", version = 2 },
      items:read_properties().partitionKey
    )
    assert(client:create_container_if_not_exists("db", "items", PATHS))
    local function refused(code, text, paths)
      expect.failure(code, text, client:create_container_if_not_exists("db", "items", paths))
    end
    refused("invalid_operation", "/tenant,/level,/user/name", { "/tenant", "/level" })
    refused("argument", "'level' is not of the form", { "/tenant", "level" })

    local key = { 'é"', 5, "ann" }
    assert(items:create_item({ id = "a", tenant = 'é"', level = 5, user = { name = "ann" } }, key))
    assert(
      items:execute_batch(key, { tributary.batch.patch("a", { tributary.patch.set("/n", 1) }) })
    )
    assert.equal(1, items:read_item("a", key).n)
    expect.absent(items:read_item("a", { 'é"', 5, "bob" }))
    for _, short in ipairs({ 'é"', { 'é"', 5 } }) do
      expect.failure("bad_request", "too few or too many parts", items:read_item("a", short))
      expect.failure("bad_request", "too few or too many parts", items:delete_item("a", short))
    end
    expect.failure("argument", "2048", items:read_item("a", { "a", 5, ("x"):rep(2049) }))
    assert.same({ "a" }, items:query("SELECT VALUE c.id FROM c", { partition_key = key }):all())
  end)

  it("take no_key for a part that the item lacks", function()
    local items = fixtures.container(gateway)
    assert(items:create_item({ id = "a", n = 1 }, no_key))
    assert.equal("[{}]", gateway:requests()[1].headers["x-ms-documentdb-partitionkey"])
    assert(
      items:create_item({ id = "a", n = 2, tenant = tributary.json.null }, tributary.json.null)
    )
    assert.equal(1, items:read_item("a", no_key).n)
    assert.same({ 1 }, items:query("SELECT VALUE c.n FROM c", { partition_key = no_key }):all())
  end)

  it("keep a query to a prefix, also where that spans ranges and shares them", function()
    create()
    local list = ranged.numbered(60)
    for n, item in ipairs(list) do
      item.tenant = n <= 30 and "redmond" or n > 33 and item.tenant or nil
    end
    ranged.put(gateway, list)
    ranged.change(gateway, { split = 1, at = "22E342F38A486A088463DFF7838A596320" })

    local items, sql = connect():container("db", "items"), "SELECT VALUE c.n FROM c"
    local function within(prefix)
      return { partition_key = prefix, page_size = 4 }
    end
    assert.same(sequence(1, 30), items:query(sql .. " ORDER BY c.n", within({ "redmond" })):all())
    assert.same(sequence(1, 30), sorted(ranged.by_pages(items, sql, within({ "redmond" }))))
    assert.same(sequence(2, 29, 3), sorted(items:query(sql, within({ "redmond", 2 })):all()))
    assert.same({ 3 }, items:query("SELECT VALUE COUNT(1) FROM c", within({ no_key })):all())
    expect.failure("argument", "as a list", items:query(sql, within("redmond")):all())

    -- The gateway alone would answer for every key.
    gateway:script({ path = "items$", status = 403 })
    expect.failure(
      "forbidden",
      "",
      connect():container("db", "items"):query(sql, within({ "redmond" })):all()
    )
    gateway:script({ path = "docs", status = 403 })
    expect.failure("forbidden", "", items:query(sql, within({ "redmond" })):all())
  end)

  it("of the wrong length are a query's `argument`, whatever its client knows", function()
    local client = connect()
    assert(client:create_database_if_not_exists("db"))
    local known = assert(client:create_container_if_not_exists("db", "items", { "/a", "/b" }))
    for _, key in ipairs({ "a", { "a", "b", "c" } }) do
      for _, items in ipairs({ known, connect():container("db", "items") }) do
        local cursor = items:query("SELECT * FROM c", { partition_key = key })
        expect.failure("argument", "as a list", cursor:all())
      end
    end
  end)

  it("raise for a table that is no key", function()
    local items = fixtures.container(gateway)
    for _, key in ipairs({ {}, { 1, 2, 3, 4 }, { "a", tenant = "b" }, { { "a" } } }) do
      expect.misuse("partition key must be", function()
        items:read_item("a", key)
      end)
    end
  end)
end)
