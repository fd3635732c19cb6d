local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local ranged = require("spec.support.ranged")
local tributary = require("tributary")

local across, sequence, sorted, json = ranged.across, ranged.sequence, ranged.sorted, tributary.json

describe("a query across partitions #drivers", function()
  local gateway = fixtures.gateway()
  local BY_N = "SELECT VALUE c.n FROM c ORDER BY c.n"

  local function all(items, sql, options)
    return assert(items:query(sql, across(options)):all())
  end

  local function with_values(list)
    local items = ranged.numbered(#list + 1)
    for position, value in ipairs(list) do
      items[position].v = value
    end
    return (ranged.container(gateway, 4, items))
  end

  it("sorts, limits and counts", function()
    local items = ranged.container(gateway, 4, ranged.numbered(50))
    assert.same(sequence(1, 50), all(items, BY_N, { page_size = 4 }))
    assert.same({ 50, 49, 48 }, all(items, "SELECT TOP 3 VALUE c.n FROM c ORDER BY c.n DESC"))
    assert.same(sequence(21, 25), all(items, BY_N .. " OFFSET 20 LIMIT 5", { page_size = 2 }))
    assert.same({}, all(items, BY_N .. " OFFSET 0 LIMIT 0"))
    assert.same(
      { 40 },
      all(items, "SELECT VALUE COUNT(1) FROM c WHERE c.n > @n", { parameters = { ["@n"] = 10 } })
    )
  end)

  it("sorts values of every type, and strings by UTF-16 unit", function()
    local values = {
      json.null,
      false,
      true,
      -1.5,
      0,
      2,
      10,
      "",
      "\0",
      "A",
      "a",
      "a/",
      "é",
      "😀",
      "\239\191\189",
    }
    local items, count = with_values(values), #values
    local rising = sequence(0, count)
    rising[1] = count + 1
    local falling = sequence(count, 1, -1)
    falling[count + 1] = count + 1
    for direction, expected in pairs({ ASC = rising, DESC = falling }) do
      local sql = "SELECT VALUE c.n FROM c ORDER BY c.v " .. direction
      assert.same(expected, all(items, sql))
      assert.same(expected, ranged.by_pages(items, sql, across({ page_size = 1 })))
    end
    assert.same({ json.null }, all(items, "SELECT VALUE MIN(c.v) FROM c"))
    assert.same({ values[count] }, all(items, "SELECT VALUE MAX(c.v) FROM c"))
    assert.same(values, all(items, "SELECT VALUE c.v FROM c ORDER BY c.v"))
  end)

  it("has no SUM or AVG of what is not a number, and no AVG or MIN of nothing", function()
    local items = with_values({ 1, 2, "three", 4 })
    local sql = "SELECT COUNT(c.v) AS n, SUM(c.v) AS sum, AVG(c.v) AS mean, MIN(c.v) FROM c"
    assert.same({ { n = 4, ["$1"] = 1 } }, all(items, sql))
    assert.same({ { n = 0, sum = 0 } }, all(items, sql .. " WHERE c.n > 9"))
    assert.same({}, all(items, "SELECT VALUE AVG(c.v) FROM c WHERE c.n > 9"))
  end)

  it("takes values as equal however they are written", function()
    local items = fixtures.container(gateway)
    gateway:script({
      path = "docs",
      skip = 1,
      status = 200,
      body = [=[{"Documents":[{"a":1,"b":"/"},{"b":"\/","\u0061":1.0},0,-0,[[0],1],[[0,1]],"0"]}]=],
    })
    assert.same(
      { { a = 1, b = "/" }, 0, { { 0 }, 1 }, { { 0, 1 } }, "0" },
      all(items, "SELECT DISTINCT VALUE c.v FROM c")
    )
  end)

  it("refuses what it cannot answer whole", function()
    local items = with_values({ 1, { 2 }, 3 })
    local function refused(text, sql)
      local failure = expect.failure("bad_request", text, items:query(sql, across()):next())
      assert.equal("cross_partition", failure.reason)
      assert.not_matches("ignore", failure.message)
    end
    refused("arrays and objects", "SELECT * FROM c ORDER BY c.v")
    refused("CompositeAggregate", "SELECT VALUE ABS(SUM(c.n)) FROM c")
    refused("ListAndSetAggregate", "SELECT VALUE MAKELIST(c.n) FROM c")
    for text, info in pairs({
      ["vector search"] = { hasNonStreamingOrderBy = true },
      ["COUNT of DISTINCT"] = { dCountInfo = { dCountAlias = "n" } },
      ["other than COUNT"] = { hasSelectValue = true, aggregates = { "CountIf" } },
      ["unknown form"] = { top = -1 },
    }) do
      gateway:script({ path = "docs", status = 200, body = { queryInfo = info } })
      refused(text, BY_N)
    end
  end)

  it("leaves to the gateway what that can answer without a plan", function()
    local items = ranged.container(gateway, 4, ranged.numbered(40))
    assert.same({ 39 }, all(items, "SELECT VALUE ABS(SUM(c.n)) FROM c WHERE c.tenant = 't1'"))
    gateway:script({ path = "pkranges", status = 403, times = 99 })
    assert.same(
      sequence(1, 40),
      sorted(ranged.by_pages(items, "SELECT VALUE c.n FROM c", across({ page_size = 9 })))
    )
    expect.failure("forbidden", "pkranges", items:query(BY_N, across()):all())
  end)

  it("asks only the range that its WHERE pins, and reads the ranges once", function()
    local items = ranged.container(gateway, 8, ranged.numbered(40))
    gateway:configure({ ranges_in_a_page = 4 })
    local sql = "SELECT VALUE c.n FROM c WHERE c.tenant = 't2' ORDER BY c.n DESC"
    assert.same({ 39, 2 }, all(items, sql))
    assert.equal(1, #ranged.requests(gateway))
    assert.same({ 39, 2 }, all(items, sql))
    assert.equal(0, #gateway:requests("GET"))
  end)

  it("asks 16 ranges at once", function()
    local items = ranged.container(gateway, 40, ranged.numbered(40))
    gateway:configure({ latency = 0.1 })
    assert.same({ 40 }, all(items, "SELECT VALUE COUNT(1) FROM c"))
    assert.is_true(gateway:most_open() > 1 and gateway:most_open() <= 16)
  end)

  it("keeps its connections from one round of requests to the next", function()
    local items = ranged.container(gateway, 4, ranged.numbered(100))
    for _, blocking in ipairs({ false, true }) do
      local before = gateway:call("connections").made
      local options = { page_size = 2, blocking = blocking }
      assert.same({ 100 }, all(items, "SELECT VALUE COUNT(1) FROM c", options))
      assert.is_true(gateway:call("connections").made - before <= 5)
    end
  end)

  it("reads no further than its caller", function()
    local items = ranged.container(gateway, 4, ranged.numbered(200))
    assert.equal(1, items:query(BY_N, across({ page_size = 10 })):next())
    assert.equal(4, #ranged.requests(gateway))
    assert(items:query("SELECT * FROM c", across({ page_size = 10 })):next())
    assert.equal(1, #ranged.requests(gateway))
  end)

  for name, sql in pairs({ sorted = BY_N, unsorted = "SELECT VALUE c.n FROM c" }) do
    it("goes on, " .. name .. ", across splits and merges", function()
      local items, rows = ranged.container(gateway, 2, ranged.numbered(60)), {}
      local changes =
        { [5] = { split = 1 }, [12] = { merge = 2 }, [25] = { merge = 1 }, [40] = { count = 5 } }
      for row in items:query(sql, across({ page_size = 3 })):each() do
        rows[#rows + 1] = row
        if changes[#rows] then
          ranged.change(gateway, changes[#rows])
        end
      end
      assert.same(sequence(1, 60), name == "sorted" and rows or sorted(rows))
    end)
  end

  it("waits while a split finishes, and for no longer than its timeout", function()
    local items = ranged.container(gateway, 1, ranged.numbered(5))
    local gap = { { id = "1", minInclusive = "", maxExclusive = "20" } }
    local changing = { path = "docs", status = 410, headers = { ["x-ms-substatus"] = 1007 } }
    gateway:script({
      path = "pkranges",
      status = 200,
      headers = { etag = 1 },
      body = { PartitionKeyRanges = gap },
    }, fixtures.merge({ skip = 1, times = 2 }, changing))
    assert.same(sequence(1, 5), all(items, BY_N))
    gateway:script(fixtures.merge({ skip = 1, times = 999 }, changing))
    expect.failure("timeout", "", items:query(BY_N, across({ timeout = 0.3 })):all())
    assert.is_true(#ranged.requests(gateway) < 10)
  end)

  it("fails, with no part of the answer, if one range does", function()
    local items = ranged.container(gateway, 4, ranged.numbered(20))
    gateway:script({ path = "docs", skip = 3, status = 403 })
    expect.failure("forbidden", "", items:query("SELECT VALUE COUNT(1) FROM c", across()):next())
  end)

  it("does not use the ranges of an earlier container of that name", function()
    local items = ranged.container(gateway, 2, ranged.numbered(30))
    assert.same({ 30 }, all(items, "SELECT VALUE COUNT(1) FROM c"))
    local cursor = items:query(BY_N, across({ page_size = 2 }))
    assert(cursor:next())
    gateway:create_container("db", "items", { paths = { "/tenant" }, version = 2 })
    ranged.change(gateway, { split = 1, at = "08" })
    ranged.put(gateway, ranged.numbered(40))
    expect.failure("not_found", "replaced", cursor:all())
    assert.same(sequence(1, 40), all(items, BY_N))
  end)
end)
