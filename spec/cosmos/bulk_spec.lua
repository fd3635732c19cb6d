local bulks = require("spec.support.bulks")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local tributary = require("tributary")

local batch, patch = tributary.batch, tributary.patch
local summary = bulks.summary

describe("bulk #drivers", function()
  local gateway = fixtures.gateway()
  local items, client

  before_each(function()
    items, client = fixtures.container(gateway)
  end)

  after_each(function()
    client:close()
  end)

  local function upsert(id)
    return { "t", batch.upsert({ id = tostring(id), tenant = "t" }) }
  end

  -- An iterator of `make(1)` to `make(count)`.
  local function counting(count, make)
    local number = 0
    return function()
      number = number + 1
      if number <= count then
        return make(number)
      end
    end
  end

  it("makes each kind of operation on its own, and says which failed", function()
    local item = { id = "a", tenant = "t", gold = 1 }
    local result = assert(items:bulk({
      { "t", batch.create(item) },
      { "t", batch.create(item) },
      { "t", batch.patch("a", { patch.increment("/gold", 2) }) },
      { "t", batch.replace(item, { if_match = '"stale"' }) },
      { "t", batch.read("a") },
      { "t", batch.read("absent") },
      { "t", batch.upsert({ id = "b", tenant = "t", junk = print }) },
      upsert("c"),
      { "t", batch.delete("c") },
    }))
    assert.same(
      { 5, "2 conflict", "4 precondition_failed", "6 not_found", "7 argument" },
      summary(result)
    )
    assert.same({ 1, 3 }, { #gateway:items("db", "items"), items:read_item("a", "t").gold })
    assert.same({ 0 }, summary(items:bulk({})))
  end)

  it("keeps each item's operations in order, through slow replies and retries", function()
    local source = {}
    for number = 1, 200 do
      local id = tostring(number % 10)
      source[number] = {
        "t",
        number <= 10 and batch.create({ id = id, tenant = "t", seen = { number } })
          or batch.patch(id, { patch.add("/seen/-", number) }),
      }
    end
    gateway:chaos({ seed = 1, rate = 0.2, rules = { { delay = 0.01 }, { status = 429 } } })
    assert.same({ 200 }, summary(items:bulk(source)))
    gateway:chaos()
    for _, item in ipairs(gateway:items("db", "items")) do
      assert.equal(20, #item.seen)
      for position = 2, 20 do
        assert.equal(item.seen[position - 1] + 10, item.seen[position])
      end
    end
  end)

  it(
    "reads an iterator that yields one entry at a time, and no further ahead than fills its requests",
    function()
      local is_reading = false
      local result = items:bulk(
        counting(100, function(number)
          assert(not is_reading)
          is_reading = true
          tributary.sleep(0.001)
          is_reading = false
          return number == 50 and { "t", "no operation" } or upsert(number % 3)
        end),
        { concurrency = 4 }
      )
      assert.same({ 99, "50 argument" }, summary(result))

      local stored_before = {}
      result = items:bulk(
        counting(500, function(number)
          stored_before[number] = number % 100 == 1 and #gateway:items("db", "items") - 3
          return upsert("n" .. number)
        end),
        { concurrency = 2 }
      )
      assert.same({ 500 }, summary(result))
      assert.is_true(stored_before[301] > 100 and stored_before[401] > 200)
    end
  )

  it("keeps the order for one item, however its key is spelled", function()
    for _, keys in ipairs({ { "t", { "t" } }, { 1, 1.0 } }) do
      local function version(number)
        return { keys[number], batch.upsert({ id = "a", tenant = keys[1], version = number }) }
      end
      gateway:script({ method = "POST", delay = 0.1 })
      assert.same({ 2 }, summary(items:bulk({ version(1), version(2) })))
      assert.equal(2, items:read_item("a", keys[1]).version)
    end
  end)

  it("writes what an iterator gave, although that reuses its tables", function()
    local key, item, note = {}, { inner = {} }, {}
    gateway:configure({ latency = 0.02 })
    local result = items:bulk(counting(30, function(number)
      local owner = math.ceil(number / 3)
      key[1], item.tenant, item.id = "t" .. owner, "t" .. owner, "i" .. owner
      item.inner.number, note.number = number, number
      local is_last = number % 3 == 0
      return {
        key,
        is_last and batch.patch(item.id, { patch.set("/note", note) }) or batch.upsert(item),
      }
    end))
    assert.same({ 30 }, summary(result))
    for owner = 1, 10 do
      local stored = assert(items:read_item("i" .. owner, "t" .. owner))
      assert.same({ owner * 3 - 1, owner * 3 }, { stored.inner.number, stored.note.number })
    end
  end)

  it("gives each operation the timeout, and never resends a patch", function()
    gateway:configure({ latency = 0.05 })
    assert.same(
      { 30 },
      summary(items:bulk(
        counting(30, function()
          return upsert("a")
        end),
        { timeout = 1 }
      ))
    )
    gateway:script({ method = "PATCH", drop = "after" })
    local result = items:bulk({ { "t", batch.patch("a", { patch.increment("/gold", 1) }) } })
    assert.same(
      { { 0, "1 outcome_unknown" }, 1 },
      { summary(result), items:read_item("a", "t").gold }
    )
  end)

  it(
    "stops when its source fails or raises, or it is cancelled, and says how far it came",
    function()
      local cancel = tributary.cancellation()
      local function ending_with(ending)
        return items:bulk(
          counting(1000, function(number)
            if number == 6 then
              return ending()
            end
            return upsert(number)
          end),
          { concurrency = 1, cancel = cancel }
        )
      end
      local failure = expect.failure(
        "invalid_operation",
        "why",
        ending_with(function()
          return nil, "why"
        end)
      )
      assert.same({ 5 }, summary(failure.result))
      failure = expect.failure(
        "invalid_operation",
        "the iterator raised: a bad row",
        ending_with(function()
          error("a bad row", 0)
        end)
      )
      assert.same({ 5 }, summary(failure.result))
      assert.same(
        { 5 },
        summary(ending_with(function()
          return false
        end))
      )
      local before = client:stats().operations
      failure = expect.failure(
        "cancelled",
        "",
        ending_with(function()
          while client:stats().operations == before do -- what it has read does not wait for more
            tributary.sleep(0.005)
          end
          cancel:cancel()
          return upsert(6)
        end)
      )
      assert.same(
        { { 5, "6 cancelled" }, 5 },
        { summary(failure.result), #gateway:items("db", "items") }
      )
    end
  )

  it("ends at a failure that is not an item's own", function()
    local function ends(code, container, make, options)
      options = fixtures.merge({ concurrency = 4 }, options)
      local failure = expect.failure(code, "", container:bulk(counting(1e5, make), options))
      assert.equal(0, failure.result.succeeded)
      return #failure.result.failures
    end
    assert.is_true(ends("not_found", client:container("db", "absent"), upsert) <= 400)
    for status, code in pairs({ [401] = "unauthorized", [403] = "forbidden" }) do
      gateway:chaos({ seed = 1, rate = 1, rules = { { status = status } } })
      assert.is_true(ends(code, items, upsert) <= 400)
    end

    gateway:chaos({ seed = 1, rate = 1, rules = { { status = 500 } } })
    assert.is_true(ends("outcome_unknown", items, upsert, { timeout = 0.3 }) <= 400)
    gateway:chaos()
  end)

  it("ends once it has lost every reply to its patches for a timeout", function()
    assert(items:create_item({ id = "a", tenant = "t" }, "t"))
    gateway:script({ method = "PATCH", drop = "after", times = 1e9 })
    local source = counting(1e5, function()
      return { "t", batch.patch("a", { patch.set("/n", 1) }) }
    end)
    local _, _, failure = items:bulk(source, { timeout = 0.3, concurrency = 1 })
    assert.is_true(#failure.result.failures < 1e5)
  end)

  it("does not send what waited behind the failure that ended it", function()
    gateway:script({ method = "POST", status = 403, delay = 0.1 })
    local failure = expect.failure("forbidden", "", items:bulk({ upsert(1), upsert(1) }))
    assert.same({ 0, "1 forbidden", "2 cancelled" }, summary(failure.result))
    assert.same({}, gateway:items("db", "items"))
  end)

  it("keeps its result when a cursor that it reads raises a failure", function()
    assert(items:bulk({ upsert(1), upsert(2), upsert(3) }))
    local next_id =
      items:query("SELECT VALUE c.id FROM c", { partition_key = "t", page_size = 2 }):each()
    local source = counting(3, function(number)
      if number == 3 then
        gateway:script({ method = "POST", status = 403 }) -- the deletes have not left yet
      end
      return { "t", batch.delete(next_id()) }
    end)
    assert.same({ 2 }, summary(expect.failure("forbidden", "", items:bulk(source)).result))
  end)

  it("refuses an iterator that gives the key and the operation as two values", function()
    local source = counting(3, function()
      return "t", batch.read("a")
    end)
    assert.same({ 0 }, summary(expect.failure("argument", "one table", items:bulk(source)).result))
  end)

  it("refuses a list with a bad entry before it sends any", function()
    expect.misuse("partition key", function()
      items:bulk({ upsert(1), { nil, batch.read("a") } })
    end)
    expect.misuse("source", function()
      items:bulk("a")
    end)
    assert.same({}, gateway:requests())
  end)
end)

describe("a container's policies", function()
  local gateway = fixtures.gateway()
  local POLICY = { indexingMode = "consistent", excludedPaths = { { path = "/*" } } }

  local function on(connection_string)
    local logger, lines = fixtures.logger()
    local client, database =
      tributary.cosmos_client(connection_string, { logger = logger }), fixtures.unique_name()
    assert(client:create_database_if_not_exists(database))
    return function(options)
      return client:create_container_if_not_exists(database, "users", "/tenant", options)
    end,
      lines
  end

  it("are those of a new container, and an existing one that differs is logged", function()
    local create, lines = on(gateway.connection_string)
    local options = { indexing_policy = POLICY, unique_keys = { "/mail", { "/a", "/b" } } }
    local properties = assert(create(options)):read_properties()
    assert.same(POLICY, properties.indexingPolicy)
    assert.same(
      { { paths = { "/mail" } }, { paths = { "/a", "/b" } } },
      properties.uniqueKeyPolicy.uniqueKeys
    )
    assert(
      create(options) and create({ indexing_policy = { indexingMode = "consistent" } }) and create()
    )
    assert.same({}, lines)
    assert(
      create({ unique_keys = { "/mail" } })
        and create({ indexing_policy = { indexingMode = "none" } })
    )
    assert.matches(
      "^warn: .*'users'.* unique_keys\nwarn: .* indexing_policy$",
      table.concat(lines, "\n")
    )
    expect.failure("argument", "automatic", create({ indexing_policy = { automatic = print } }))
  end)

  it("make a server that is not ours refuse a duplicate", function()
    local create, lines = on(Gateway.connection_string_for(os.getenv("TRIBUTARY_SPEC_HTTPS")))
    local users = assert(create({ unique_keys = { "/mail" } }))
    assert(users:create_item({ id = "a", tenant = "t", mail = "m" }, "t"))
    expect.failure("conflict", "", users:create_item({ id = "b", tenant = "t", mail = "m" }, "t"))
    assert.same({}, lines)
  end)
end)
