local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local hosts = require("spec.support.hosts")
local Regions = require("spec.support.two_regions")
local tables = require("tributary.support.tables")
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

  it("a container's ranges are read at home", function()
    local items = open()
    west:script({ path = "pkranges", delay = 0.2, times = 1e9 })
    assert(items:query("SELECT * FROM c ORDER BY c.id", { cross_partition = true }):all())
    local function asked_for_ranges(gateway)
      return tables.filter(gateway:requests("GET"), function(request)
        return request.path:find("pkranges")
      end)[1] ~= nil
    end
    assert.same({ true, false }, { asked_for_ranges(west), asked_for_ranges(east) })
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
      { status = 400 },
      { status = 401 },
      { status = 404 },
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

  -- The west is slow, and the east has not heard of the item "new".
  local function open_with_lagging_east()
    local items = open()
    west:put("db", "items", { id = "new", tenant = "t", gold = 50 })
    west:script({ path = "/docs", delay = 0.15, times = 1e9 })
    return items
  end

  it("only the home region says that an item or a row is absent", function()
    local items = open_with_lagging_east()
    local function expect_gold()
      local sql, options = "SELECT * FROM c WHERE c.id = 'new'", { partition_key = "t" }
      assert.equal(50, assert(items:read_item("new", "t")).gold)
      assert.equal(50, items:query(sql, options):all()[1].gold)
    end
    expect_gold()
    expect.absent(items:read_item("never", "t"))

    -- After three losses, reads go to the east first.
    west:reset()
    items = open()
    west:put("db", "items", { id = "new", tenant = "t", gold = 50 })
    west:script(fixtures.merge(STUCK, { times = 3 }))
    for _ = 1, 3 do
      assert.equal("east", assert(items:read_item("a", "t")).region)
    end
    expect_gold()
  end)

  it("an update reads at home, and so does a caller whose write has lost a race", function()
    local items = open_with_lagging_east()
    local function keep(item)
      return item
    end
    assert.equal("west", assert(items:read_item("a", "t", { hedge = false })).region)
    assert.equal("west", assert(items:update_item("a", "t", keep, { max_attempts = 1 })).region)
    assert.same({}, east:requests())

    local stale = { id = "a", tenant = "t", _etag = '"stale"' }
    expect.failure("precondition_failed", "", items:replace_item(stale, "t"))
    assert.equal("west", assert(items:replace_item(items:read_item("a", "t"), "t")).region)
    assert.same({}, east:requests())
  end)

  it(
    "a player whom the next region lacks is loaded, leased and deleted",
    hosts.attended(function()
      local name = "G.W.PLAYER.V1"
      local function open_host(client)
        local player = {
          name = name,
          history = false,
          leases = true,
          default = function()
            return { gold = 10 }
          end,
        }
        local options =
          { types = { player }, connection_string = west.connection_string, client = client }
        return assert(tributary.open("cosmos:db/saves", options))
      end
      for _, gateway in ipairs({ west, east }) do
        gateway:configure(regions:naming(west))
        gateway:create_container(
          "db",
          "saves",
          { paths = { "/snapshotPartitionKey" }, version = 2 }
        )
      end
      local first = open_host()
      assert(first:states(name):acquire("a")).state.gold = 50
      assert(first:stop())

      local host = open_host({ hedge = { after = 0.01 } })
      local players, old = host:states(name), west:items("db", "saves")[1]
      west:script({ method = "GET", path = "/docs", delay = 0.06, times = 1e9 })
      assert.equal(50, assert(players:load("a")).state.gold)
      east:script({
        path = "/docs",
        status = 200,
        body = old,
        headers = { etag = old._etag },
        times = 1e9,
      })
      for gold = 50, 51 do
        local lease = assert(players:acquire("a"))
        assert.equal(gold, lease.state.gold)
        lease.state.gold = gold + 1
        assert(lease:release())
      end
      assert(players:send("a", { gift = 1 }))
      assert.equal(1, players:delete("a"))
      assert(host:stop())
    end)
  )

  it("a store's listings are read at home", function()
    for _, gateway in ipairs({ west, east }) do
      gateway:configure(regions:naming(west))
      gateway:create_container("db", "saves", { paths = { "/snapshotPartitionKey" }, version = 2 })
    end
    local host = assert(tributary.open("cosmos:db/saves", {
      connection_string = west.connection_string,
      client = { hedge = { after = 0.01 } },
    }))
    local store = host.services:get("snapshot_storage_provider")
    local stream = assert(tributary.stream_key("G.W.P", "G.W.P.V1", "a", "h"))
    local of_type =
      { brook_name = "G.W.P", snapshot_storage_name = "G.W.P.V1", reducers_hash = "h" }
    assert(store:write(stream:at(1), { data = "" }))
    east:requests()
    west:script({ delay = 0.1, times = 1e9 })
    for _, filter in ipairs({ {}, tables.merge(of_type, { entity_id = "a" }) }) do
      for _, listing in ipairs({ "keys", "entries", "streams" }) do
        assert.equal(1, #assert(store[listing](store, filter):all()))
      end
    end
    assert.equal(0, store:count(of_type))
    assert.equal(1, store:delete_all(stream))
    assert.same({}, east:requests())
    assert(host:stop())
  end)

  it("requests stay with the given endpoint, though the account does not list it", function()
    open()
    west:configure(regions:naming(east))
    local options = { endpoint = west.http, key = west.KEY, hedge = { after = 3600 } }
    local items = assert(tributary.cosmos_client(options)):container("db", "items")
    assert.equal("west", assert(items:read_item("a", "t")).region)
    assert(items:upsert_item({ id = "b", tenant = "t" }, "t"))
    assert.same({}, east:requests())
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
