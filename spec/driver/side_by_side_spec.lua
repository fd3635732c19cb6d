local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

describe("tributary.all #drivers", function()
  local gateway = fixtures.gateway()

  it("gives the first result of each, in order, and keeps to its concurrency", function()
    local items, reads, expected = fixtures.container(gateway), {}, {}
    for number = 1, 12 do
      gateway:put("db", "items", { id = tostring(number), tenant = "t" })
      expected[number], reads[number] =
        tostring(number), function()
          return items:read_item(tostring(number), "t").id, "ignored"
        end
    end
    gateway:script({ delay = 0.3, times = 4 })
    assert.same(expected, tributary.all(reads, { concurrency = 4 }))
    assert.equal(4, gateway:most_open())
    assert.same({}, tributary.all({}))
  end)

  it("gives the first failure, or raises the first error, once all have ended", function()
    local ended, own = 0, {}
    local function after(seconds, ending, message)
      return function()
        tributary.sleep(seconds)
        ended = ended + 1
        return ending(message)
      end
    end
    local function fail(message)
      return nil, message
    end
    expect.failure(
      "invalid_operation",
      "early",
      tributary.all({ after(0.2, fail, "late"), after(0, fail, "early"), after(0.1, tostring, 1) })
    )
    assert.equal(3, ended)
    expect.propagates(own, function()
      tributary.all({ after(0, error, own), after(0.05, fail, "late") })
    end)
    assert.equal(5, ended)
  end)

  it("nests, and takes absent and declined for no failure", function()
    local function inner()
      return tributary.all({
        function() end,
        function()
          return false, "no"
        end,
      })
    end
    assert.same({ { [2] = false }, { [2] = false } }, tributary.all({ inner, inner }))
  end)
end)

describe("a loop's task", function()
  local loop

  before_each(function()
    loop = tributary.loop()
  end)

  local function nap(seconds, ...)
    return tributary.sleep(seconds), ...
  end

  it("can be waited for, by tasks and by the script", function()
    local slow = loop:spawn(nap, 0.05, "done")
    local first, second = loop:spawn(slow.wait, slow), loop:spawn(slow.wait, slow)
    assert.same({ { true, "done" }, { true, "done" } }, { { first:wait() }, { second:wait() } })
    local own = {}
    local failing = loop:spawn(function()
      error(nap(0.01) and own)
    end)
    expect.propagates(own, function()
      loop:spawn(failing.wait, failing):wait()
    end)
  end)

  it("goes on when a wait for it ends early, and cannot wait for itself", function()
    local slow = loop:spawn(nap, 60)
    expect.failure("timeout", "a task", loop:spawn(slow.wait, slow, { timeout = 0.01 }):wait())
    local waiter = loop:spawn(slow.wait, slow)
    waiter:cancel()
    expect.failure("cancelled", "", waiter:wait())
    assert.is_false(slow:done())
    local itself
    itself = loop:spawn(function()
      return nap(0) and itself:wait()
    end)
    expect.raised("invalid_operation", "itself", function()
      itself:wait()
    end)
  end)

  it("passes its cancel on to what it runs side by side", function()
    local function long()
      return tributary.sleep(60)
    end
    local task = loop:spawn(tributary.all, { long, long })
    task:cancel()
    expect.failure("cancelled", "", task:wait())
  end)
end)

describe("a loop inside another event loop", function()
  local gateway = fixtures.gateway()

  it("is woken by its descriptor and its timeout alone, in cqueues", function()
    local cqueues, items, loop = require("cqueues"), fixtures.container(gateway), tributary.loop()
    local host, steps, task = cqueues.new(), 0, nil
    assert.same({ "r" }, { loop:events(), loop:timeout() })
    gateway:script({ delay = 0.3 })
    host:wrap(function()
      repeat
        cqueues.poll(loop)
        steps = steps + 1
        loop:step()
      until task and task:done()
    end)
    host:wrap(function()
      cqueues.sleep(0.05) -- the other is asleep by now, with no timeout
      task = loop:spawn(function()
        tributary.sleep(0.1)
        return items:upsert_item({ id = "a", tenant = "t" }, "t")
      end)
    end)
    assert(host:loop(10))
    assert.equal("a", task:result().id)
    assert.is_true(steps < 40, steps .. " steps")
    loop:close()
  end)
end)
