local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local batch, patch = tributary.batch, tributary.patch

describe("a batch #drivers", function()
  local gateway = fixtures.gateway()
  local items, first

  local function item(id, count)
    return { id = id, tenant = "t", count = count }
  end

  local function bump(options)
    return batch.patch("a", { patch.increment("/count", 1) }, options)
  end

  local function count()
    return items:read_item("a", "t").count
  end

  before_each(function()
    items = fixtures.container(gateway)
    first = assert(items:create_item(item("a", 1), "t"))
    gateway:requests()
  end)

  it("does each kind of operation in one request, and gives their results", function()
    local results = assert(items:execute_batch("t", {
      batch.replace(fixtures.merge(first, { count = 2 })),
      bump({ filter_predicate = "FROM c WHERE c.count = @n", parameters = { ["@n"] = 2 } }),
      batch.create(item("b", 5)),
      batch.upsert(item("c", 6)),
      batch.read("b"),
      batch.delete("c"),
    }))
    assert.equal(1, #gateway:requests())
    assert.same({ 2, 3, 5, 6, 5, 1 }, {
      results[1].count,
      results[2].count,
      results[3].count,
      results[4].count,
      results[5].count,
      results[6],
    })
    assert.same(results[2], items:read_item("a", "t"))
    expect.absent(items:read_item("c", "t"))
  end)

  it("changes nothing when one fails, and has that one's code and position", function()
    for code, culprit in pairs({
      conflict = batch.create(item("a")),
      not_found = batch.read("none"),
      precondition_failed = batch.delete("a", { if_match = '"stale"' }),
      bad_request = batch.patch("a", { patch.remove("/none") }),
    }) do
      local failure = expect.failure(
        code,
        "operation 2",
        items:execute_batch("t", { bump(), culprit, batch.read("a") })
      )
      assert.same({ 2, 1 }, { failure.position, count() })
    end
  end)

  it("with an unguarded patch is never sent twice", function()
    for times, options in ipairs({
      {},
      { if_match = "*" },
      { filter_predicate = "FROM c WHERE c.count > 0" },
    }) do
      gateway:script({ drop = "after" })
      expect.failure(
        "outcome_unknown",
        "",
        items:execute_batch("t", { batch.read("a"), bump(options) })
      )
      assert.same({ 1, 1 + times }, { #gateway:requests("POST"), count() })
    end
  end)

  it("that is guarded is sent again, and its echo is no refusal", function()
    gateway:script({ drop = "before" })
    local etag = assert(items:execute_batch("t", { bump({ if_match = first._etag }) }))[1]._etag
    gateway:script({ drop = "after" })
    expect.failure("outcome_unknown", "", items:execute_batch("t", { bump({ if_match = etag }) }))
    assert.equal(3, count())
  end)

  it("waits out a 429 on one operation, and doubts a reply that lacks results", function()
    gateway:script({
      status = 207,
      body = '[{"statusCode":424},{"statusCode":429,"retryAfterMilliseconds":5}]',
    })
    assert.equal(3, assert(items:execute_batch("t", { bump(), bump() }))[2].count)
    for _, body in ipairs({ '[{"statusCode":200}]', '[{"statusCode":424},{"statusCode":424}]' }) do
      gateway:script({ status = 207, body = body })
      expect.failure("outcome_unknown", "batch", items:execute_batch("t", { bump(), bump() }))
    end
  end)

  it("past a limit is refused before it is sent", function()
    local many, large = {}, batch.upsert({ id = "b", text = ("x"):rep(800000) })
    for position = 1, 101 do
      many[position] = bump()
    end
    expect.failure("argument", "1 to 100", items:execute_batch("t", many))
    expect.failure("argument", "1 to 100", items:execute_batch("t", {}))
    expect.failure("argument", "id", items:execute_batch("t", { batch.read("a/b") }))
    expect.failure("argument", "if_match", items:execute_batch("t", { bump({ if_match = " " }) }))
    expect.failure("too_large", "2 MB", items:execute_batch("t", { large, large, large }))
    assert.same({}, gateway:requests())
    many[101] = nil
    assert.equal(101, assert(items:execute_batch("t", many))[100].count)
  end)

  it("works on a server that is not ours", function()
    local client =
      tributary.cosmos_client(gateway.connection_string_for(os.getenv("TRIBUTARY_SPEC_HTTPS")))
    local name = fixtures.unique_name()
    assert(client:create_database_if_not_exists(name))
    items = assert(client:create_container_if_not_exists(name, "items", "/tenant"))
    assert.equal(
      1,
      assert(items:execute_batch("t", { batch.create(item("a", 1)), batch.read("a") }))[2].count
    )
    assert.equal(
      1,
      expect.failure("conflict", "", items:execute_batch("t", { batch.create(item("a", 1)) })).position
    )
  end)
end)
