-- What ends a bulk, what does not, and what it then reports.
local bulks = require("spec.support.bulks")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local batch = tributary.batch

local create, increment, list = bulks.create, bulks.increment, bulks.list
local summary = bulks.summary

describe("a bulk in trouble #drivers", function()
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

  local function prepare(count)
    assert.same({ count }, summary(items:bulk(list(count, create))))
    gateway:requests()
  end

  it("ends once every operation has been unavailable for a whole timeout", function()
    prepare(2)
    local position, down = 0, { statusCode = 503 }
    gateway:script({ status = 207, body = { down, down }, times = 1000, delay = 0.05 })
    local source = list(2000, function()
      position = position + 1
      return increment(tostring(position % 2 + 1), "t" .. position % 2 + 1)
    end)
    local _, _, failure = items:bulk(source, { timeout = 1 })
    assert.same({ "outcome_unknown", 0 }, { failure.code, failure.result.succeeded })
    assert.is_true(#sent() < 100)
  end)

  it("sends its operations alone while the ranges cannot be read", function()
    gateway:script({ path = "pkranges", status = 503, times = 1000 })
    local cancel = tributary.cancellation()
    local results = tributary.all({
      function()
        local result = items:bulk(list(2, create), { timeout = 600, cancel = cancel })
        cancel:cancel()
        return result or false
      end,
      function()
        tributary.sleep(60, { cancel = cancel })
        cancel:cancel()
        return true
      end,
    })
    assert.same({ { 2 }, { "alone", "alone" } }, { summary(results[1]), sent() })
  end)

  it("reads replies while a source that never yields is still being read", function()
    prepare(2)
    local position, before = 0, client:stats().operations
    local result = items:bulk(function()
      local busy_until = tributary.now() + 0.002
      repeat
      until tributary.now() >= busy_until
      position = position + 1
      return client:stats().operations == before and create("new" .. position, "t") or nil
    end)
    assert.same({ position - 1 }, summary(result))
    assert.is_true(position < 6400, "the queue filled up before any reply was read")
  end)

  it("fails as cancelled, also once the whole source has been read", function()
    prepare(2)
    local cancel = tributary.cancellation()
    gateway:script({ hold = true })
    local _, _, failure = tributary.all({
      function()
        return items:bulk(list(2, increment), { cancel = cancel })
      end,
      function()
        fixtures.eventually(function()
          return gateway:requests()[1]
        end)
        cancel:cancel()
        return true
      end,
    })
    assert.equal("cancelled", failure.code)
    assert.same({ 0, "1 outcome_unknown", "2 outcome_unknown" }, summary(failure.result))
  end)

  it("goes on after one request of patches has got no answer, while others succeed", function()
    prepare(400)
    gateway:script({ method = "POST", hold = true })
    local position = 0
    local result = items:bulk(function()
      position = position + 1
      if position > 100 then -- others keep succeeding until that request has timed out
        tributary.sleep(0.02)
        return position <= 300 and create("new" .. position, "t")
      end
      return increment(tostring(position), "t" .. position)
    end, { timeout = 3 })
    assert.equal(300, assert(result).succeeded + #result.failures)
    assert.equal("outcome_unknown", result.failures[1].code)
  end)

  for _, items_count in ipairs({ 1, 2 }) do -- alone, and in a batch
    it("doubts a write that a resent one may overtake, on items: " .. items_count, function()
      prepare(2)
      local source = {}
      for position = 1, 2 * items_count do
        local id = tostring((position - 1) % items_count + 1)
        source[position] =
          { "t" .. id, batch.upsert({ id = id, tenant = "t" .. id, n = position }) }
      end
      gateway:script({ method = "POST", drop = "after" })
      local expected =
        { { 1, "2 outcome_unknown" }, { 2, "3 outcome_unknown", "4 outcome_unknown" } }
      assert.same(expected[items_count], summary(items:bulk(source)))
      assert.equal(items_count + 1, items:read_item("1", "t1").n)
    end)
  end

  it("refuses an entry with two operations", function()
    local _, problem = pcall(items.bulk, items, { { "t", batch.delete("a"), batch.delete("b") } })
    assert.matches("one operation", problem)
  end)
end)
