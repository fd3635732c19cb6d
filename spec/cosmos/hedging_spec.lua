local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local Regions = require("spec.support.two_regions")
local tributary = require("tributary")

describe("with `hedge` #drivers", function()
  local west, east = fixtures.gateway(), fixtures.gateway()
  local regions = Regions.new(west, east)
  local STUCK = { path = "/docs", hold = true, times = 1e9 }

  local function open(options, properties)
    east:reset()
    return regions:open(fixtures.merge({ hedge = { after = 0.05 } }, options), properties)
  end

  it("a slow read or query is answered by the next region, and reported once", function()
    local reports = {}
    local items = open({
      on_request = function(report)
        reports[#reports + 1] = report
      end,
    })
    west:script(STUCK)
    assert.equal("east", assert(items:read_item("a", "t")).region)
    assert.same({ 2, east.https, 2 }, { #reports, reports[2].endpoint, reports[2].attempts })
    assert.is_true(reports[2].duration >= 0.05)
    assert.equal("east", items:query("SELECT * FROM c", { partition_key = "t" }):all()[1].region)
    expect.absent(items:read_item("b", "t"))
    items = open()
    west:script(STUCK)
    assert.equal("east", assert(items:read_item("a", "t", { blocking = true })).region)
  end)

  it("a quick read is sent once, and does not wait for its hedge's time", function()
    local items = open({ hedge = { after = 3600 } })
    local started = tributary.now()
    assert.equal("west", assert(items:read_item("a", "t", { timeout = 60 })).region)
    west:script({ status = 403 })
    expect.failure("forbidden", "", items:read_item("a", "t", { timeout = 60 }))
    assert.is_true(tributary.now() - started < 30)
    assert.same({}, east:requests())
  end)

  it("a write is never repeated, nor a read if the account forbids it", function()
    local items = open()
    west:script({ delay = 0.2 })
    assert(items:upsert_item({ id = "b", tenant = "t" }, "t"))
    assert.same({}, east:requests())
    items = open(nil, { disableCrossRegionalHedging = true })
    west:script({ delay = 0.2 })
    assert.equal("west", assert(items:read_item("a", "t")).region)
    assert.same({}, east:requests())
  end)

  it("a hedge that fails or lags does not win", function()
    for _, rule in ipairs({
      { status = 503 },
      { status = 403 },
      { status = 429 },
      { status = 404, headers = { ["x-ms-substatus"] = 1002 } },
      { status = 404, headers = { ["x-ms-substatus"] = 1003 } },
    }) do
      local items = open()
      west:script({ delay = 0.2 })
      east:script(fixtures.merge(rule, { times = 9 }))
      assert.equal("west", assert(items:read_item("a", "t")).region)
      assert.is_true(#east:requests() <= 1)
    end
  end)

  it("a cancel or the deadline stops both", function()
    local items, cancel = open(), tributary.cancellation()
    west:script(STUCK)
    east:script(STUCK)
    fixtures.together(function()
      expect.failure("cancelled", "", items:read_item("a", "t", { cancel = cancel }))
    end, function()
      fixtures.eventually(function()
        return east:requests()[1]
      end)
      cancel:cancel()
    end)
    expect.failure("timeout", "", items:read_item("a", "t", { timeout = 0.2 }))
  end)

  it("the loser's connection is closed, and the winner's is used again", function()
    local items = open({ hedge = { after = 0.3 } })
    local before = west:call("connections").open
    collectgarbage("stop") -- a finalizer must not be what closes them
    finally(function()
      collectgarbage("restart")
    end)
    west:script(STUCK)
    for _ = 1, 3 do
      assert.equal("east", assert(items:read_item("a", "t")).region)
    end
    local requests = east:requests()
    assert.equal(requests[1].connection, requests[3].connection)
    fixtures.eventually(function()
      return west:call("connections").open < before
    end)
  end)

  it("a hedge does not wait for a slot that slow reads hold", function()
    local items, reads = open(), {}
    west:script(STUCK)
    for number = 1, 70 do
      reads[number] = function()
        return items:read_item("a", "t")
      end
    end
    assert(tributary.all(reads, { concurrency = #reads }))
    -- Had any read given up on the west, that would now be avoided.
    west:requests()
    fixtures.eventually(function()
      return assert(items:read_item("a", "t")) and west:requests()[1]
    end, 10)
  end)

  it("an unknown option is refused", function()
    assert.error_matches(function()
      tributary.cosmos_client(west.connection_string, { hedge = { afer = 1 } })
    end, "afer")
  end)
end)
