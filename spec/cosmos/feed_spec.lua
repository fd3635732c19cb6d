local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local ranged = require("spec.support.ranged")
local tributary = require("tributary")

local numbered, sequence, sorted = ranged.numbered, ranged.sequence, ranged.sorted
local drain, feed_requests = ranged.drain, ranged.feed_requests

-- Items `first` to `last` of ranged.numbered.
local function some(first, last)
  local items = numbered(last)
  for _ = 2, first do
    table.remove(items, 1)
  end
  return items
end

describe("a container's feed #drivers", function()
  local gateway = fixtures.gateway()

  it("gives each item's latest version once, and no deleted one", function()
    local items = ranged.container(gateway, 4, numbered(50))
    assert(items:upsert_item({ id = "7", tenant = "t7", n = 700 }, "t7"))
    assert(items:delete_item("50", "t13"))
    local feed, expected = items:changes({ from = "beginning" }), sequence(1, 49)
    expected[7] = 700
    assert.same(sorted(expected), sorted(drain(feed)))

    local stored = assert(items:upsert_item({ id = "1", tenant = "t1", n = 100 }, "t1"))
    local page = assert(feed:page())
    assert.is_number(page[1]._lsn)
    page[1]._lsn = nil
    assert.same({ stored }, { page[1], page[2] })
  end)

  it("starts now by default, which is fixed before the first page", function()
    local items = ranged.container(gateway, 3, numbered(10))
    local feed = items:changes()
    ranged.put(gateway, some(11, 30))
    assert.same(sequence(11, 30), sorted(drain(feed)))
  end)

  it("is caught up on an empty container, and sees its first item", function()
    local items = ranged.container(gateway, 2, {})
    local feed = items:changes({ from = "beginning" })
    assert.same({}, (drain(feed)))
    ranged.put(gateway, numbered(1))
    assert.same({ 1 }, (drain(feed)))
  end)

  it("starts at a time, which it includes, also after a merge", function()
    local list = numbered(30)
    for n, item in ipairs(list) do
      item.version = n
    end
    local items = ranged.container(gateway, 4, list)
    gateway:call("age", { database = "db", container = "items", up_to = 20, seconds = 100 })
    ranged.change(gateway, { merge = 2 })
    local time = assert(items:read_item("21", "t21"))._ts
    assert.same(sequence(21, 30), sorted(drain(items:changes({ from = time, page_size = 2 }))))
    assert.same({}, (drain(items:changes({ from = time + 60.5 }))))
    assert.equal(30, #drain(items:changes({ from = 0 })))
  end)

  for name, settings in pairs({
    ["empty pages"] = { empty_pages = true, scan_limit = 3 },
    ["pages larger than asked"] = { oversized_pages = 5 },
    ["splits and merges"] = { churn = 13 },
  }) do
    it("loses and repeats nothing through " .. name .. ", with a new feed for each page", function()
      local items = ranged.container(gateway, 3, numbered(60))
      gateway:configure(settings)
      local seen, continuation, written = {}, nil, 60
      repeat
        local page
        page, continuation = assert(
          items:changes({ from = "beginning", continuation = continuation, page_size = 6 }):page()
        )
        assert.matches("^[%w_-]+$", continuation)
        assert.is_true(#page <= 6 or settings.oversized_pages ~= nil)
        for _, item in ipairs(page) do
          seen[#seen + 1] = item.n
        end
        if written < 90 then
          ranged.put(gateway, some(written + 1, written + 3))
          written = written + 3
        end
      until not page[1]
      assert.same(sequence(1, 90), sorted(seen))
    end)
  end

  it("keeps a batch in one page", function()
    local items = ranged.container(gateway, 1, {})
    local feed, operations = items:changes({ page_size = 2 }), {}
    for n = 1, 5 do
      operations[n] = tributary.batch.create({ id = "i" .. n, tenant = "t" })
    end
    assert(items:execute_batch("t", operations))
    local page = assert(feed:page())
    assert.equal(5, #page)
    assert.equal(page[1]._lsn, page[5]._lsn)
  end)

  it("keeps merged ranges apart until they have caught up, and then asks once", function()
    local items = ranged.container(gateway, 2, numbered(40))
    local feed = items:changes({ from = "beginning", page_size = 5 })
    local first = assert(feed:page())
    ranged.change(gateway, { merge = 1 })
    local rest = drain(feed)
    for _, item in ipairs(first) do
      rest[#rest + 1] = item.n
    end
    assert.same(sequence(1, 40), sorted(rest))
    gateway:requests()
    drain(feed)
    local asked = gateway:requests()
    assert.equal(1, #asked)
    assert.is_nil(asked[1].headers["x-ms-start-epk"])
  end)

  it("asks each range once when idle, and keeps its continuation", function()
    local items = ranged.container(gateway, 20, numbered(40))
    local feed = items:changes({ from = "beginning" })
    local _, before = drain(feed)
    gateway:requests()
    local _, after = drain(feed)
    local asked, ranges = gateway:requests(), {}
    for _, request in ipairs(asked) do
      ranges[request.headers["x-ms-documentdb-partitionkeyrangeid"]] = true
    end
    assert.equal(20, #asked)
    assert.equal(20, #require("tributary.support.tables").sorted_keys(ranges))
    assert.equal(before, after)
  end)

  it("lets no busy range starve the others, nor asks those for each of its pages", function()
    local items, flood = ranged.container(gateway, 8, {}), {}
    local feed = items:changes({ page_size = 8 })
    for n = 1, 1000 do
      flood[n] = { id = tostring(n), tenant = "busy" }
    end
    ranged.put(gateway, flood)
    assert(feed:page())
    ranged.put(gateway, numbered(37))
    gateway:requests()
    local others = 0
    for _ = 1, 40 do
      for _, item in ipairs((assert(feed:page()))) do
        others = others + (item.n and 1 or 0)
      end
    end
    assert.is_true(others >= 25, others) -- all but those that wait behind the flood
    assert.is_true(#feed_requests(gateway) < 80)
  end)

  it("does not take a session token's word that a page has reached the end", function()
    local items = ranged.container(gateway, 1, {})
    local feed = items:changes()
    ranged.put(gateway, numbered(3))
    local short = {
      path = "/docs$",
      status = 200,
      headers = { etag = '"0"', ["x-ms-session-token"] = "0:-1#0" },
      body = '{"Documents":[]}',
    }
    gateway:script(short, fixtures.merge({ skip = 1 }, short))
    gateway:requests()
    assert.same({ 1, 2, 3 }, (drain(feed)))
    assert.equal("*", feed_requests(gateway)[2].headers["if-none-match"])
  end)

  it("sees this client's writes on a replica that lags", function()
    local items = ranged.container(gateway, 2, numbered(3))
    local feed = items:changes()
    gateway:configure({ stale_reads = true })
    drain(feed)
    assert(items:upsert_item({ id = "4", tenant = "t4", n = 4 }, "t4"))
    assert.same({ 4 }, (drain(feed)))
  end)

  it("loses nothing to a failure of one range among several", function()
    local items = ranged.container(gateway, 4, {}, { retry = { max_retries = 0 } })
    local feed = items:changes()
    ranged.put(gateway, numbered(40))
    gateway:script({ path = "/docs$", skip = 2, status = 503, body = {} })
    expect.failure("unavailable", "", feed:page())
    gateway:script({
      path = "/docs$",
      skip = 2,
      status = 200,
      headers = { etag = '"99"' },
      body = "{}",
    })
    expect.failure("unavailable", "not a page", feed:page())
    assert.same(sequence(1, 40), sorted(drain(feed)))
  end)

  it("does not choose a later now if the first failed", function()
    local items = ranged.container(gateway, 1, {}, { retry = { max_retries = 0 } })
    gateway:script({ path = "/docs$", status = 503, body = {} })
    local feed = items:changes()
    expect.failure("unavailable", "", feed:page())
    expect.failure("unavailable", "", feed:page())
  end)

  it("times out while a split does not finish, or empty pages lead nowhere", function()
    local items = ranged.container(gateway, 1, {})
    local _, continuation = drain(items:changes())
    for _, rule in ipairs({
      { status = 410, headers = { ["x-ms-substatus"] = 1007 }, body = { code = "Gone" } },
      { status = 200, headers = { etag = '"0"' }, body = '{"Documents":[]}' },
    }) do
      gateway:chaos({ seed = 1, rate = 1, rules = { fixtures.merge(rule, { path = "/docs$" }) } })
      local feed = items:changes({ continuation = continuation, timeout = 0.2 })
      expect.failure("timeout", "", feed:page())
    end
  end)

  describe("of one key", function()
    it("has only that key's items, and needs no ranges", function()
      local items = ranged.container(gateway, 4, numbered(80))
      local feed = items:changes({ from = "beginning", partition_key = "t5", page_size = 1 })
      assert.same({ 5, 42, 79 }, (drain(feed)))
      ranged.change(gateway, { count = 8 })
      ranged.put(gateway, some(81, 120))
      assert.same({ 116 }, (drain(feed)))
      for _, request in ipairs(gateway:requests()) do
        assert.not_matches("pkranges", request.path)
      end
    end)

    it("takes a hierarchical key, or a prefix that a split runs through", function()
      local _, client = fixtures.container(gateway)
      local events = assert(client:create_container_if_not_exists("db", "events", { "/a", "/b" }))
      local function add(first, last)
        for n = first, last do
          local item = { id = tostring(n), n = n, a = "a" .. n % 2, b = "b" .. n % 10 }
          assert(events:create_item(item, { item.a, item.b }))
        end
      end
      add(1, 20)
      local prefix = events:changes({ from = "beginning", partition_key = { "a1" } })
      assert.same(sequence(1, 19, 2), sorted(drain(prefix)))
      local start = feed_requests(gateway)[1].headers["x-ms-start-epk"]
      gateway:call(
        "repartition",
        { database = "db", container = "events", split = 1, at = start .. "20" }
      )
      local whole = events:changes({ partition_key = { "a1", "b3" } })
      add(21, 40)
      assert.same(sequence(21, 39, 2), sorted(drain(prefix)))
      assert.same({ 23, 33 }, (drain(whole)))
      expect.failure("argument", "as a list", events:changes({ partition_key = "a1" }):page())
    end)
  end)

  for _, key in ipairs({ false, "t1" }) do
    describe("of a container that was made again, with the key " .. tostring(key), function()
      local function changes(items, options)
        return items:changes(fixtures.merge({ partition_key = key or nil }, options))
      end

      for count, name in pairs({ [1] = "fewer", [80] = "more" }) do
        it("is refused by any client, if the new one has had " .. name .. " writes", function()
          local items = ranged.container(gateway, 2, numbered(10))
          local feed = changes(items, { from = "beginning" })
          local _, continuation = drain(feed)
          local fresh = ranged.container(gateway, 2, numbered(count))
          for _, refused in ipairs({ feed, feed, changes(fresh, { continuation = continuation }) }) do
            local failure = expect.failure("not_found", "made again", refused:page())
            assert.equal("container_replaced", failure.reason)
          end
          assert.equal(1, sorted(drain(changes(items, { from = "beginning" })))[1])
        end)
      end

      it("starts and resumes in a client that knew the old one", function()
        local starter = ranged.container(gateway, 4, numbered(1))
        local resumer =
          assert(tributary.cosmos_client(gateway.connection_string)):container("db", "items")
        drain(changes(starter))
        drain(changes(resumer))
        ranged.container(gateway, 1, numbered(2))
        local seen, continuation = drain(changes(starter, { from = "beginning" }))
        assert.equal(1, seen[1])
        ranged.put(gateway, some(38, 38))
        assert.same({ 38 }, (drain(changes(resumer, { continuation = continuation }))))
      end)
    end)
  end

  it("refuses a continuation that is damaged, or is from elsewhere, without a request", function()
    local items, client = ranged.container(gateway, 2, numbered(9))
    local _, whole = drain(items:changes())
    local _, of_key = drain(items:changes({ partition_key = "t1" }))
    local _, of_query =
      assert(items:query("SELECT * FROM c", ranged.across({ page_size = 1 })):page())
    gateway:requests()
    for _, feed in ipairs({
      items:changes({ continuation = "" }),
      items:changes({ continuation = whole:sub(2) }),
      items:changes({ continuation = ("A"):rep(1e6) }),
      items:changes({ continuation = of_query }),
      items:changes({ continuation = of_key }),
      items:changes({ continuation = of_key, partition_key = "t2" }),
      items:changes({ continuation = whole, partition_key = "t1" }),
      client:container("db", "other"):changes({ continuation = whole }),
    }) do
      assert.equal("continuation", expect.failure("argument", "continuation", feed:page()).reason)
    end
    assert.same({}, gateway:requests())
  end)

  it("says so if the server has no feed", function()
    local endpoint = Gateway.connection_string_for(os.getenv("TRIBUTARY_SPEC_HTTPS"))
    local client, database = assert(tributary.cosmos_client(endpoint)), fixtures.unique_name()
    assert(client:create_database_if_not_exists(database))
    local items = assert(client:create_container_if_not_exists(database, "items", "/tenant"))
    assert(items:create_item({ id = "1", tenant = "t" }, "t"))
    for _, from in ipairs({ "now", "beginning" }) do
      expect.failure("configuration", "no change feed", items:changes({ from = from }):page())
    end
  end)

  it("raises on misuse", function()
    local items = fixtures.container(gateway)
    for _, from in ipairs({ "start", -1, 0 / 0, false, os.time() * 1000 }) do
      expect.misuse("from must be", function()
        items:changes({ from = from })
      end)
    end
    expect.misuse("page_size", function()
      items:changes({ page_size = 0 })
    end)
  end)
end)
