local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")

describe("a query that is answered in pages #drivers", function()
  local gateway = fixtures.gateway()

  local function ask(sql, ...)
    local pages = { ... }
    gateway:reset()
    local items = fixtures.container(gateway)
    for position, page in ipairs(pages) do
      gateway:script({
        status = 200,
        headers = { ["x-ms-continuation"] = pages[position + 1] and "more" },
        body = '{"Documents":' .. page .. "}",
      })
    end
    return items:query(sql, { partition_key = "t" })
  end

  it("gives no part of an aggregate or a group", function()
    for _, sql in ipairs({
      "SELECT VALUE COUNT(1) FROM c",
      "select avg (c.n) as mean from c",
      "SELECT c.kind FROM c GROUP -- why\n BY c.kind",
      "SELECT DISTINCT TOP 3 c.kind FROM c",
      "SELECT VALUE d.n FROM (SELECT MAX(c.n) AS n FROM c) d",
    }) do
      local failure = expect.failure("bad_request", "several pages", ask(sql, "[2]", "[2]"):next())
      assert.equal("partial_results", failure.reason)
      assert.same({ 4 }, ask(sql, "[]", "[4]", "[]"):all())
    end
  end)

  it("gives each DISTINCT value once", function()
    assert.same(
      { "x", { a = 1, b = 2 }, 1, "1", false },
      ask(
        "SELECT DISTINCT VALUE c.v FROM c",
        '["x",{"a":1,"b":2},1]',
        '["x",{"b":2,"a":1},1.0,"1",false]',
        "[false]"
      ):all()
    )
  end)

  it("leaves alone one that only looks like those", function()
    for _, sql in ipairs({
      "SELECT c.count, c.distinct FROM c WHERE c.note = 'COUNT(1) GROUP BY'",
      "SELECT VALUE (SELECT VALUE COUNT(1) FROM t IN c.tags) FROM c",
      "SELECT VALUE ARRAY(SELECT DISTINCT VALUE t FROM t IN c.tags) FROM c",
      "SELECT VALUE udf.max(c.n) FROM c -- SUM(c.n)",
    }) do
      assert.same({ 2, 2 }, ask(sql, "[2]", "[2]"):all())
    end
  end)

  it("says what to do when it cannot cross partitions", function()
    local sorted =
      fixtures.container(gateway):query("SELECT * FROM c ORDER BY c.n", { cross_partition = true })
    local failure = expect.failure("bad_request", "pass partition_key, or sort", sorted:all())
    assert.equal("cross_partition", failure.reason)
    assert.not_matches("ignore", failure.message)
  end)
end)
