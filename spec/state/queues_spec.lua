-- Saves and updates that meet in one process.
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local tributary = require("tributary")

local function zero()
  return { n = 0 }
end

local function add_one(state)
  return { n = state.n + 1 }
end

describe("on a slow store #drivers", function()
  local servers = hosts.servers("Cosmos")
  local gateway, states = servers.gateway, nil

  before_each(function()
    states = servers.open({ default = zero })
    assert(states:update("p", add_one))
    gateway:configure({ latency = 0.02 })
    gateway:requests()
  end)

  -- The first has a round to itself, and the rest share the next.
  local function update_together(functions, options)
    local calls, results = {}, {}
    for position, fn in ipairs(functions) do
      calls[position] = function()
        results[position] = { pcall(states.update, states, "p", fn, (options or {})[position]) }
      end
    end
    assert(tributary.all(calls))
    return results
  end

  it("saves of one record go out in order", function()
    local record, saves = assert(states:load("p")), {}
    for n = 21, 25 do
      saves[#saves + 1] = function()
        record.state.n = n
        return states:save(record)
      end
    end
    assert(tributary.all(saves))
    assert.same(record, fixtures.as_saved(states:load("p")))
    assert.equal(25, record.state.n)
  end)

  it("50 updates share a few requests, and each gets the state as it left it", function()
    local functions = {}
    for position = 1, 50 do
      functions[position] = add_one
    end
    local results = update_together(functions)
    assert.is_true(#gateway:requests() <= 10)
    local stored = assert(states:load("p"))
    for position, result in ipairs(results) do
      assert.equal(position + 1, result[2].state.n)
      assert.equal(position == 50, result[2].etag == stored.etag)
    end
    expect.failure("precondition_failed", "", states:save(results[49][2]))
    assert(states:save(results[50][2]))
  end)

  it("one that declines, fails, raises or cannot be stored leaves no trace", function()
    local function spoil(ending, ...)
      local message = ...
      return function(state)
        state.n = 1000
        return ending(message)
      end
    end
    local results = update_together({
      add_one,
      add_one,
      spoil(function(reason)
        return false, reason
      end, "too poor"),
      spoil(function(reason)
        return nil, reason
      end, "broken"),
      spoil(error, {}),
      spoil(function()
        return { print }
      end),
      add_one,
    })
    assert.same({ true, false, "too poor" }, results[3])
    assert.same(
      { "invalid_operation", false, "argument" },
      { results[4][4].code, results[5][1], results[6][4].code }
    )
    assert.same({ 4, 4 }, { results[7][2].state.n, states:load("p").state.n })
  end)

  it("a refusal is not based on a change that was never stored", function()
    gateway:script({ method = "PUT", skip = 1, status = 403 })
    local results = update_together({
      add_one,
      add_one,
      function(state)
        return state.n < 3 and add_one(state)
      end,
    })
    assert.same({ "forbidden", 3 }, { results[2][4].code, results[3][2].state.n })
  end)

  it("one change that is too large does not sink the others", function()
    local results = update_together({
      add_one,
      add_one,
      function(state)
        return fixtures.merge(state, { text = ("x"):rep(1536 * 1024 - 30) })
      end,
    })
    assert.same({ 3, "too_large" }, { results[2][2].state.n, results[3][4].code })
  end)

  it("all who shared a write hear when its outcome is unknown", function()
    gateway:script({ method = "PUT", skip = 1, drop = "after" })
    local results = update_together({ add_one, add_one, add_one })
    assert.same(
      { "outcome_unknown", "outcome_unknown" },
      { results[2][4].code, results[3][4].code }
    )
    assert.equal(4, states:load("p").state.n)
  end)

  it("one that is cancelled before the write leaves no trace", function()
    local cancel = tributary.cancellation()
    local results = update_together({
      add_one,
      function(state)
        cancel:cancel()
        return { n = state.n + 100 }
      end,
      add_one,
    }, { [2] = { cancel = cancel } })
    assert.same({ "cancelled", 3 }, { results[2][4].code, states:load("p").state.n })
  end)

  it("nobody waits on a function that has yielded, so nested updates end", function()
    local others_done, nested = false, 0
    fixtures.together(function()
      assert(states:update("p", function(state)
        fixtures.eventually(function()
          return others_done
        end)
        nested = nested + (nested == 0 and assert(states:update("p", add_one)) and 1 or 0)
        return add_one(state)
      end))
    end, function()
      others_done = assert(states:update("p", add_one))
    end)
    assert.equal(4, states:load("p").state.n)
  end)
end)
