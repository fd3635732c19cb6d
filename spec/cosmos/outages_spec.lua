-- Outages under load. TRIBUTARY_SPEC_OUTAGE sets their seconds, and makes it 200 calls a second.
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local Regions = require("spec.support.two_regions")
local tributary = require("tributary")

local FULL = tonumber(os.getenv("TRIBUTARY_SPEC_OUTAGE"))
local SECONDS, RATE = FULL or 1, FULL and 200 or 50
local DOWN = { rate = 1, seed = 1, rules = { { status = 503 } } }
local DOCS = "/dbs/db/colls/items/docs"
local INCREMENT = { tributary.patch.increment("/count", 1) }

local function note(text, ...)
  io.stdout:write(FULL and "# " .. text:format(...) .. "\n" or "")
end

describe("in an outage #drivers", function()
  local west, east = fixtures.gateway(), fixtures.gateway()
  local regions = Regions.new(west, east)

  -- For a while no region takes writes, and the account still names the old one.
  local function fail_over(seconds)
    for _, gateway in ipairs({ west, east }) do
      gateway:configure({ read_region = true })
      local after = fixtures.merge(regions:naming(east), { read_region = gateway == west })
      gateway:later(seconds, "configure", after)
    end
  end

  local function count_in(gateway)
    return gateway:items("db", "items")[1].count
  end

  it("a failover fails no call, and applies no write twice", function()
    local items, writes, longest = regions:open(), 0, 0
    fail_over(SECONDS)
    local calls = Regions.at_rate(RATE, SECONDS + 1, function(number)
      if number % 4 == 0 then
        return items:read_item("a", "t")
      end
      local started = tributary.now()
      local item, message = items:patch_item("a", "t", INCREMENT)
      writes, longest = writes + 1, math.max(longest, tributary.now() - started)
      return item, message
    end)
    assert.same({ 0, writes }, { count_in(west), count_in(east) })
    local refused = #west:requests("PATCH")
    note(
      "failover: %d calls, %d writes, %d refused, longest %.1f s",
      calls,
      writes,
      refused,
      longest
    )
  end)

  it("a lone write outlasts any number of refusals, unless max_retries is set", function()
    local items = regions:open({ retry = { max_retries = 2 } })
    west:configure({ read_region = true })
    assert.equal(
      3,
      expect.failure("forbidden", "403/3", items:patch_item("a", "t", INCREMENT)).attempts
    )

    items = regions:open({ retry = fixtures.PATIENT_RETRIES })
    west:script({ method = "PATCH", status = 449, times = 20 })
    fail_over(SECONDS)
    assert.equal("east", assert(items:patch_item("a", "t", INCREMENT)).region)
    assert.same({ 0, 1 }, { count_in(west), count_in(east) })
  end)

  it("a region that is down gets under 5 requests a second", function()
    local items = regions:open({ preferred_regions = { "West US", "East US" } })
    local function use(number, options)
      if number % 2 == 0 then
        return items:read_item("a", "t", options)
      end
      local tenant = tostring(number)
      return items:upsert_item({ id = "b", tenant = tenant }, tenant, options)
    end
    -- How many calls leave before the first failure is heard depends on speed, so those come first.
    west:chaos(DOWN)
    local seconds, first = math.max(SECONDS, 2), {}
    for number = 1, 8 do
      first[number] = function()
        use(number, { timeout = 1 })
      end
    end
    assert(tributary.all(first))
    local at_first, started = #west:requests(), tributary.now()
    east:later(seconds, "configure", regions:naming(east))
    local calls = Regions.at_rate(RATE, seconds, use)
    local rate = #west:requests() / (tributary.now() - started)
    note(
      "region down: %d calls, %d requests in its first second, then %.1f a second",
      calls,
      at_first,
      rate
    )
    assert.is_true(rate < 5)
    assert.equal(calls / 2, #east:requests("POST"))
  end)

  it("writes that are never resent find the new write region when the old one is silent", function()
    local writes = {
      function(items, _, options)
        return items:patch_item("a", "t", INCREMENT, options)
      end,
      function(items, _, options)
        options.resend = false
        return items:upsert_item({ id = "b", tenant = "t" }, "t", options)
      end,
      function(_, client, options)
        options.body, options.partition_key = { id = "c", tenant = "t" }, "t"
        return client:request("POST", DOCS, options)
      end,
    }
    for _, write in ipairs(writes) do
      west:reset()
      local items, client = regions:open({ preferred_regions = { "West US", "East US" } })
      east:configure(regions:naming(east))
      west:script({ hold = true, times = 1e9 })
      expect.failure("outcome_unknown", "", write(items, client, { timeout = 0.3 }))
      assert(write(items, client, {}))
      assert.equal(1, #west:requests())
    end
  end)

  it("a raw write follows its partition to another region", function()
    local _, client = regions:open(nil, { enablePerPartitionFailoverBehavior = true })
    west:configure({ read_region = true })
    for number = 1, 2 do
      local body = { id = "n" .. number, tenant = "t" }
      west:requests()
      assert(client:request("POST", DOCS, { body = body, partition_key = "t" }))
    end
    assert.same({ 0, 2 }, { #west:requests("POST"), #east:requests("POST") })
  end)

  it("a proxy's page is retried as its status says", function()
    local items = regions:open({ retry = fixtures.PATIENT_RETRIES })
    local function script(status, times)
      west:script({ status = status, body = "<html>proxy</html>", times = times })
    end
    for status, attempts in pairs({ [200] = 9, [404] = 9, [403] = 1 }) do
      script(status, attempts)
      assert.equal(attempts, select(3, items:read_item("a", "t")).attempts)
    end
    script(502, 4)
    assert(items:read_item("a", "t"))
  end)

  it("upkeep gets its turn to scout, however many wait", function()
    local items = regions:open({ retry = fixtures.PATIENT_RETRIES })
    local cancel, calls = tributary.cancellation(), {}
    west:script({ path = "/docs/failing", status = 503, times = 1e9 })
    assert.is_nil((items:read_item("failing", "t", { timeout = 0.5 })))
    for number = 1, 60 do
      calls[number] = function()
        items:read_item("failing", "t", { cancel = cancel })
      end
    end
    calls[61] = function()
      local item, message = items:read_item("a", "t", { upkeep = true, timeout = 10 })
      cancel:cancel()
      return item, message
    end
    assert(tributary.all(calls))
  end)

  it("an endpoint that has never answered is not waited for", function()
    local wrong = west.connection_string_for(fixtures.closed_endpoint())
    local client = tributary.cosmos_client(wrong, { retry = fixtures.PATIENT_RETRIES })
    assert.equal(9, expect.failure("unavailable", "127.0.0.1", client:read_account()).attempts)
  end)
end)
