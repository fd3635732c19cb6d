-- Hedged reads over TLS, while the nearest of two regions takes 2 s; and their cost while it is well.
local fixtures = require("spec.support.fixtures")
local Regions = require("spec.support.two_regions")
local report = require("spec.bench.report")
local tributary = require("tributary")

local busted, ngx = require("busted"), package.loaded.ngx

-- nginx searches all of a request's threads at each switch, so there each read is a request of its own.
local function at_rate(rate, seconds, read)
  if not ngx then
    return Regions.at_rate(rate, seconds, read)
  end
  local started, ended = tributary.now(), 0
  for number = 1, rate * seconds do
    tributary.sleep(math.max(started + number / rate - tributary.now(), 0))
    assert(ngx.timer.at(0, function()
      read()
      ended = ended + 1
    end))
  end
  fixtures.eventually(function()
    return ended == rate * seconds
  end)
end

busted.describe("hedged reads", function()
  local west, east = fixtures.gateway(), fixtures.gateway()
  local regions = Regions.new(west, east)

  local function measure(name, options, latency, run)
    local items, times = regions:open(options), {}
    west:configure({ latency = latency })
    run(function()
      local started = tributary.now()
      assert(items:read_item("a", "t"))
      table.insert(times, (tributary.now() - started) * 1000)
    end)
    report.row({ name, #times, report.spread(times) })
  end

  local function in_turn(count)
    return function(read)
      for _ = 1, count do
        read()
      end
    end
  end

  busted.it("are timed", function()
    report.headings({ "Milliseconds of", "Reads", "Median", "99th percentile", "Longest" })
    measure("well, not hedged", {}, false, in_turn(1000))
    measure("well", { hedge = {} }, false, in_turn(1000))
    measure("slow, in turn", { hedge = {} }, 2, in_turn(10))
    measure("slow, 200 a second", { hedge = {} }, 2, function(read)
      at_rate(200, 10, read)
    end)
  end)
end)
