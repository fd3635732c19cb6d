-- How a bulk groups its operations into requests, and what it makes of each kind of reply.
local bulks = require("spec.support.bulks")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local batch, json, patch = tributary.batch, tributary.json, tributary.patch

local create, increment, list = bulks.create, bulks.increment, bulks.list
local repartition, summary = bulks.repartition, bulks.summary

describe("bulk requests #drivers", function()
  local gateway = fixtures.gateway()
  local items, client

  before_each(function()
    items, client = fixtures.container(gateway)
  end)

  after_each(function()
    client:close()
  end)

  local function sent()
    return bulks.sent(gateway)
  end

  -- How many items have each value of `n`.
  local function counts()
    local found = {}
    for _, item in ipairs(gateway:items("db", "items")) do
      found[item.n] = (found[item.n] or 0) + 1
    end
    return found
  end

  local function prepare(count)
    assert.same({ count }, summary(items:bulk(list(count, create))))
    gateway:requests()
  end

  it("have up to 100 operations of one range, and a client looks the ranges up once", function()
    repartition(gateway, { count = 4 })
    assert.same({ 2000 }, summary(items:bulk(list(2000, create))))
    local sizes = sent()
    assert.is_true(#sizes <= 100, #sizes) -- a range whose reply is quick gets partly filled ones
    assert.same({ [0] = 2000 }, counts())
    assert.same({ 100 }, summary(items:bulk(list(100, increment))))
    assert.equal(4, #gateway:requests())
  end)

  it("find the range of every kind of key, and of a hierarchical one", function()
    local parts = { 'é"😀', "", 0, -1.5, 2 ^ 40, true, false, json.null, tributary.no_key }
    for _, paths in ipairs({ { "/a" }, { "/a", "/b", "/c" } }) do
      local name, source = "keyed" .. #paths, {}
      gateway:create_container("db", name, { paths = paths, version = 2 })
      repartition(gateway, { container = name, count = 8 })
      for number = 1, 90 do
        local part = parts[number % #parts + 1]
        local item = { id = "i" .. number, b = number, c = "c" }
        if part ~= tributary.no_key then
          item.a = part
        end
        source[number] = { paths[2] and { part, number, "c" } or { part }, batch.create(item) }
      end
      source[91] = { { "too", "few" }, batch.delete("a") }
      assert.same({ 90, "91 bad_request" }, summary(client:container("db", name):bulk(source)))
      assert.is_true(#sent() <= 9)
    end
  end)

  it("stay small, and leave an item near the limit to a point request", function()
    local sizes = { 2 * 1024 * 1024 - 60, 2 * 1024 * 1024, 90000, 90000, 90000, 90000 }
    local source = list(6, function(id)
      return { "t", batch.upsert({ id = id, tenant = "t", text = ("x"):rep(sizes[tonumber(id)]) }) }
    end)
    assert.same({ 5, "2 too_large" }, summary(items:bulk(source, { concurrency = 1 })))
    assert.same({ "alone", "large", "large" }, sent())
  end)

  it("give each failure of a 207 its position, code and details", function()
    prepare(3)
    local result = items:bulk({
      create("1", "t1"),
      create("4", "t4"),
      { "t2", batch.delete("2", { if_match = '"stale"' }) },
      { "t", batch.delete("absent") },
      { "t", batch.replace({ id = "other", tenant = "t" }, { if_match = "*" }) },
    })
    assert.same({ 2, "1 conflict", "3 precondition_failed", "5 not_found" }, summary(result))
    local clash = result.failures[1]
    assert.same(
      { "exists", 409, 1.25, "item" },
      { clash.reason, clash.status, clash.request_charge, result.failures[3].reason }
    )
    assert.same({ 5 }, sent())
  end)

  it("ask again alone where only a point request can name the cause", function()
    local users = assert(
      client:create_container_if_not_exists("db", "users", "/t", { unique_keys = { "/mail" } })
    )
    assert(users:create_item({ id = "a", t = "t", mail = "a" }, "t"))
    local found = assert(users:bulk({
      { "t", batch.create({ id = "a", t = "t", mail = "b" }) },
      { "t", batch.create({ id = "b", t = "t", mail = "a" }) },
    })).failures
    assert.same({ "exists", "unique_key" }, { found[1].reason, found[2].reason })

    prepare(2)
    found = assert(items:bulk({
      { "t1", batch.patch("1", { patch.set("/N", 1) }, { must_exist = true }) },
      { "t2", batch.patch("2", { patch.remove("/gone") }) },
    })).failures
    assert.matches("^bad_request: .*has no /N", found[1].message)
    assert.matches("^bad_request: the patch %(remove /gone%)", found[2].message)
  end)

  it("repeat only what got 429 or 424, after the pause that was asked for", function()
    prepare(5)
    local busy = { statusCode = 429, retryAfterMilliseconds = 150 }
    gateway:configure({
      results = { ["2"] = { busy, busy }, ["4"] = { { statusCode = 424 }, busy } },
    })
    assert.same({ 5 }, summary(items:bulk(list(5, increment))))
    local requests = gateway:requests()
    assert.same({ 3, 2 }, { #requests, #json.decode(requests[3].body) })
    assert.is_true(requests[2].at - requests[1].at >= 0.15)
    assert.is_true(requests[3].at - requests[2].at >= 0.15)
    assert.same({ { 5 }, 2 }, { counts(), client:stats().throttled })
  end)

  it("wait that pause for a single operation too", function()
    prepare(2)
    gateway:configure({
      results = { ["2"] = { { statusCode = 429, retryAfterMilliseconds = 150 } } },
    })
    assert.same({ 2 }, summary(items:bulk(list(2, increment))))
    local requests = gateway:requests()
    assert.is_true(requests[2].at - requests[1].at >= 0.15)
  end)

  it("believe the results, whatever the reply's own status", function()
    prepare(2)
    gateway:script({ status = 429, body = { { statusCode = 200 }, { statusCode = 429 } } })
    assert.same({ 2 }, summary(items:bulk(list(2, increment))))
    assert.same({ { 2, 1 }, { [0] = 1, 1 } }, { sent(), counts() })
  end)

  it("fail as throttled when nothing gets through", function()
    prepare(2)
    local busy = { statusCode = 429, retryAfterMilliseconds = 1 }
    gateway:script({ status = 207, body = { busy, busy }, times = 10 })
    assert.same({ 0, "1 throttled", "2 throttled" }, summary(items:bulk(list(2, increment))))
    assert.equal(10, #sent())
  end)

  it("keep to a budget for longer than the timeout, with few requests", function()
    gateway:configure({ budget = { requests = 20, seconds = 0.05 } })
    assert.same({ 1000 }, summary(items:bulk(list(1000, create), { timeout = 2 })))
    assert.is_true(#sent() < 300)
  end)

  it("send alone what got 413, 449 or 503, or 424 with no cause", function()
    prepare(4)
    local results = {}
    for id, status in ipairs({ 413, 449, 503 }) do
      results[tostring(id)] = { { statusCode = status } }
    end
    gateway:configure({ results = results })
    assert.same(
      { 4 },
      summary(items:bulk(list(4, function(id, tenant)
        return { tenant, batch.upsert({ id = id, tenant = tenant, n = 1 }) }
      end)))
    )
    assert.same({ { 4, "alone", "alone", "alone" }, { 4 } }, { sent(), counts() })

    local untried = { { statusCode = 424 }, { statusCode = 424 } }
    for _, rule in ipairs({ { status = 413 }, { status = 400 }, { status = 207, body = untried } }) do
      gateway:script(rule)
      assert.same({ 2 }, summary(items:bulk(list(2, increment))))
      assert.same({ 2, "alone", "alone" }, sent())
    end
    assert.same({ 2, [4] = 2 }, counts())
  end)

  it("follow splits and merges in the middle of a bulk, and apply each patch once", function()
    repartition(gateway, { count = 2 })
    prepare(600)
    local source, position = list(600, increment), 0
    local changes = { [1] = { split = 1 }, [250] = { merge = 2 }, [450] = { split = 2 } }
    local result = items:bulk(function()
      position = position + 1
      if changes[position] then
        repartition(gateway, changes[position])
      end
      return source[position]
    end, { concurrency = 2 })
    assert.same({ { 600 }, { 600 } }, { summary(result), counts() })
    assert.is_true(#gateway:requests("POST") < 100)

    gateway:configure({ churn = 2 })
    assert.same({ { 600 }, { [2] = 600 } }, { summary(items:bulk(source)), counts() })
  end)

  it("go alone if their range is gone twice, also for single operations", function()
    prepare(3)
    local gone = { statusCode = 410, subStatusCode = 1007 }
    gateway:configure({ results = { ["1"] = { gone, gone }, ["2"] = { gone, gone } } })
    assert.same({ 3 }, summary(items:bulk(list(3, increment))))
    assert.same({ { 3, 2, "alone", "alone" }, { 3 } }, { sent(), counts() })
  end)

  it("are sent again after a lost reply, and then no failure is certain", function()
    prepare(1)
    gateway:script({ method = "POST", drop = "after" })
    local result = items:bulk({
      { "t", batch.upsert({ id = "a", tenant = "t" }) },
      create("b", "t"),
      { "t1", batch.delete("1") },
    })
    assert.same({ { 2, "2 outcome_unknown" }, { 3, 3 } }, { summary(result), sent() })
    assert.equal("conflict", result.failures[1].reason)

    -- The doubt outlasts the request in which it arose.
    gateway:script({ drop = "after" }, { status = 410, headers = { ["x-ms-substatus"] = 1002 } })
    assert.same(
      { 0, "1 outcome_unknown", "2 outcome_unknown" },
      summary(items:bulk(list(2, create)))
    )
    gateway:configure({ results = { c = { { statusCode = 500, apply = true } } } })
    assert.same(
      { 1, "1 outcome_unknown" },
      summary(items:bulk({ create("c", "t"), create("d", "t") }))
    )
  end)

  it("are never sent again with a patch, or with resend = false", function()
    prepare(2)
    local unknown = { 0, "1 outcome_unknown", "2 outcome_unknown" }
    for _, rule in ipairs({
      { drop = "after" },
      { cut = true },
      { apply = true, status = 503 },
      { apply = true, status = 200, body = { { statusCode = 200 } } },
      { apply = true, status = 413, body = { { statusCode = 200 } } },
      { apply = true, status = 207, body = { { statusCode = 408 }, { other = 1 } } },
    }) do
      gateway:script(rule)
      assert.same({ unknown, { 2 } }, { summary(items:bulk(list(2, increment))), sent() })
    end
    assert.same({ [6] = 2 }, counts())

    gateway:script({ drop = "after" })
    local result = items:bulk({ create("a", "t"), create("b", "t") }, { resend = false })
    assert.same({ unknown, { 2 } }, { summary(result), sent() })
  end)

  it("account for every patch through random faults, with more requests than slots", function()
    repartition(gateway, { count = 8 })
    prepare(300)
    local source = list(1500, function(id)
      local number = tonumber(id) % 300 + 1
      return increment(tostring(number), "t" .. number)
    end)
    gateway:configure({ churn = 25, budget = { requests = 100, seconds = 0.05 } })
    local rules = { { drop = "after" }, { status = 429 }, { drop = "before" }, { delay = 0.01 } }
    gateway:chaos({ seed = 1, rate = 0.2, rules = rules })
    local result = assert(items:bulk(source, { concurrency = 3 }))
    assert.is_true(gateway:chaos() > 0)
    assert.equal(1500, result.succeeded + #result.failures)
    local doubts = {}
    for _, failure in ipairs(result.failures) do
      assert.equal("outcome_unknown", failure.code)
      local id = source[failure.position][2].id
      doubts[id] = (doubts[id] or 0) + 1
    end
    for _, item in ipairs(gateway:items("db", "items")) do
      assert.is_true(item.n <= 5 and item.n >= 5 - (doubts[item.id] or 0))
    end
  end)

  it("leave unknown only what was under way at a cancel", function()
    prepare(2)
    local cancel = tributary.cancellation()
    local source, position = { increment("1", "t1"), increment("1", "t1") }, 0
    gateway:script({ hold = true })
    local failure = expect.failure(
      "cancelled",
      "",
      items:bulk(function()
        position = position + 1
        while not source[position] and not cancel.cancelled do
          tributary.sleep(0.005)
          if sent()[1] then
            cancel:cancel()
          end
        end
        return source[position] or increment("2", "t2")
      end, { cancel = cancel })
    )
    assert.same({ 0, "1 outcome_unknown", "2 cancelled", "3 cancelled" }, summary(failure.result))
  end)

  it("keep each range's session token", function()
    repartition(gateway, { count = 4 })
    gateway:configure({ stale_reads = true })
    prepare(40)
    for number = 1, 40 do
      assert(items:read_item(tostring(number), "t" .. number))
    end
  end)

  it("give way to point requests where the range of a key cannot be known", function()
    gateway:script({ path = "pkranges", status = 403 })
    assert.same({ { 2 }, { "alone", "alone" } }, { summary(items:bulk(list(2, create))), sent() })
    for count, expected in ipairs({ { 2 }, { "alone", "alone" } }) do
      local name = "old" .. count
      gateway:create_container("db", name, { paths = { "/tenant" } })
      repartition(gateway, { container = name, count = count })
      local result = client:container("db", name):bulk(list(2, create))
      assert.same({ { 2 }, expected }, { summary(result), sent() })
    end
  end)

  it("are made one after another by a call that blocks", function()
    local result = items:bulk(list(450, create), { blocking = true, concurrency = 2 })
    assert.same({ { 450 }, { 100, 100, 100, 100, 50 } }, { summary(result), sent() })
  end)

  it("are refused by a client that only reads", function()
    prepare(2)
    local reader = assert(tributary.cosmos_client(gateway.connection_string, { read_only = true }))
    local result = expect.failure(
      "forbidden",
      "read_only",
      reader:container("db", "items"):bulk(list(2, increment))
    ).result
    reader:close()
    assert.same({ { 0, "1 forbidden", "2 forbidden" }, {} }, { summary(result), sent() })
  end)
end)
