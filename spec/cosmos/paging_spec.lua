local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local ranged = require("spec.support.ranged")

describe("a query of one partition that is answered in pages #drivers", function()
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
    gateway:script({ status = 400 }) -- for a plan
    return items:query(sql, { partition_key = "t" })
  end

  it("adds up the parts of an aggregate or a group, by a plan", function()
    local items = ranged.container(gateway, 2, ranged.numbered(200))
    local function all(sql)
      return assert(items:query(sql, { partition_key = "t1" }):all())
    end
    assert.same({ 93.5 }, all("SELECT VALUE AVG(c.n) FROM c"))
    assert.equal(1, #gateway:requests())
    gateway:configure({ scan_limit = 4 })
    assert.same({ 93.5 }, all("SELECT VALUE AVG(c.n) FROM c"))
    assert.same({ 2, 2, 2 }, all("SELECT VALUE COUNT(1) FROM c GROUP BY c.level"))
  end)

  it("gives no part of an aggregate or a group without a plan", function()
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
end)
