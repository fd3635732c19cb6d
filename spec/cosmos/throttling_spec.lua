local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

describe("against a budget #drivers", function()
  local gateway = fixtures.gateway()
  local items, client

  before_each(function()
    items, client = fixtures.container(gateway)
  end)

  -- Starts them all at once, and gives their numbers in the order that they were stored.
  local function burst(count, key_of, options)
    local writes, order = {}, {}
    for number = 1, count do
      writes[number] = function()
        local key = key_of(number)
        return items:upsert_item({ id = tostring(number), tenant = key, n = number }, key, options)
      end
    end
    local _, message, failure = tributary.all(writes, { concurrency = count })
    for position, item in ipairs(gateway:items("db", "items")) do
      order[position] = item.n
    end
    return order, message, failure
  end

  it("2,000 writes at 200 a second all land, in at most 1.5 requests each", function()
    gateway:configure({ budget = { requests = 20, seconds = 0.1 } })
    local order, message = burst(2000, tostring)
    assert.is_nil(message)
    assert.equal(2000, #order)
    assert.is_true(client:stats().requests <= 3000, client:stats().requests .. " requests")
    -- Only those that were sent before the first 429 can overtake others by much.
    for position = 600, #order do
      assert.is_true(math.abs(order[position] - position) <= 300)
    end
  end)

  it("so do writes to one partition key", function()
    gateway:configure({ budget = { requests = 80, seconds = 0.1 } })
    local order, message = burst(2000, function()
      return "t"
    end)
    assert.same({ 2000 }, { #order, message })
    assert.is_true(client:stats().requests <= 3000, client:stats().requests .. " requests")
  end)

  it("a hot key that is throttled alone holds up no other", function()
    gateway:configure({ budget = { requests = 1, seconds = 3600, key = "hot" } })
    -- The delay lets all be sent before one is refused. Any other waits a whole pause for its turn.
    local headers = { ["x-ms-retry-after-ms"] = 900 }
    gateway:script({ status = 429, headers = headers, delay = 0.5, times = 20 })
    local cancel, hot, cold = tributary.cancellation(), {}, 0
    for number = 1, 20 do
      hot[number] = function()
        items:upsert_item({ id = "a", tenant = "hot" }, "hot", { cancel = cancel })
      end
    end
    hot[#hot + 1] = function()
      fixtures.eventually(function()
        return client:stats().throttled == 20
      end)
      gateway:requests()
      for number = 1, 5 do
        cold = cold
          + (items:upsert_item({ id = "a", tenant = "k" .. number }, "k" .. number) and 1 or 0)
      end
      cancel:cancel()
    end
    assert(tributary.all(hot))
    -- The hot key's pause was still running, or the cold ones would not be alone in the log.
    assert.same({ 5, 5 }, { cold, #gateway:requests() })
  end)

  it("a call whose deadline passes in the line is throttled, and was not applied", function()
    gateway:configure({ budget = { requests = 1, seconds = 0.25 } })
    local stored, ended = 0, 0
    local writes = {}
    for number = 1, 24 do
      writes[number] = function()
        local item, _, failure = items:upsert_item(
          { id = tostring(number), tenant = "t" },
          "t",
          { timeout = 3 }
        )
        stored = stored + (item and 1 or 0)
        ended = ended
          + (failure and failure.code == "throttled" and failure.reason == "queue" and 1 or 0)
        return failure and failure.code == "outcome_unknown" and 1 or 0
      end
    end
    local unknown = 0
    for _, count in ipairs(assert(tributary.all(writes, { concurrency = #writes }))) do
      unknown = unknown + count
    end
    local held = #gateway:items("db", "items")
    assert.is_true(ended > 0)
    assert.is_true(stored <= held and held <= stored + unknown)
  end)

  it("a call gives up after nine retries in which nobody got through", function()
    gateway:script({ status = 429, headers = { ["x-ms-retry-after-ms"] = 1 }, times = 20 })
    assert.equal(10, expect.failure("throttled", "429", items:read_item("a", "t")).attempts)
  end)
end)
