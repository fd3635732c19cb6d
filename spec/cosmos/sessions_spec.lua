local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

describe("on replicas that lag, a client #drivers", function()
  local gateway = fixtures.gateway()
  local items, client

  local function another(options)
    return tributary.cosmos_client(gateway.connection_string, options):container("db", "items")
  end

  local function with_token(status, token, substatus)
    return {
      status = status,
      headers = { ["x-ms-session-token"] = token, ["x-ms-substatus"] = substatus },
      body = "{}",
    }
  end

  before_each(function()
    items, client = fixtures.container(gateway)
    gateway:configure({ stale_reads = true })
  end)

  it("reads its own writes, and another's with that one's token", function()
    assert.is_nil(items:session_token())
    assert(items:create_item({ id = "a", tenant = "t" }, "t"))
    assert(items:read_item("a", "t"))
    assert.equal(1, #items:query("SELECT * FROM c", { partition_key = "t" }):all())
    expect.absent(another():read_item("a", "t"))
    assert(another():read_item("a", "t", { session_token = items:session_token() }))
  end)

  it("does so through a store too", function()
    local function store()
      return fixtures.store_of(fixtures.cosmos_host(gateway.connection_string))
    end
    local writer, stream = store(), fixtures.stream()
    fixtures.fill(writer, stream, 1, 1)
    local options = { session_token = writer:session_token() }
    expect.absent(store():latest(stream))
    assert.same({ "v1", "v1", { 1 } }, {
      store():read(stream:at(1), options).data,
      store():latest(stream, options).data,
      store():versions(stream, options),
    })
  end)

  it("shares tokens through a session_store", function()
    local options = { session_store = fixtures.dictionary() }
    assert(another(options):create_item({ id = "a", tenant = "t" }, "t"))
    assert(another(options):read_item("a", "t"))
  end)

  it("gives a write's result although its session_store raises", function()
    local store, logger, lines = fixtures.dictionary(), fixtures.logger()
    local set = store.set
    function store.set(_, name, ...)
      return name:find("#lock$") and set(store, name, ...) or error("no memory")
    end
    assert(
      another({ session_store = store, logger = logger }):create_item(
        { id = "a", tenant = "t" },
        "t"
      )
    )
    assert.matches("^error: session_store failed: .*no memory", lines[1])
    assert.is_nil(store:get("tributary:session:" .. gateway.https .. "/db/items#lock"))
  end)

  it("updates from what another's session_token shows", function()
    assert(items:create_item({ id = "a", tenant = "t", gold = 5 }, "t"))
    local function spend(item)
      return item and item.gold >= 5 and fixtures.merge(item, { gold = 0 }) or false, "too poor"
    end
    assert.same({ false, "too poor" }, { another():update_item("a", "t", spend) })
    assert.equal(
      0,
      another():update_item("a", "t", spend, { session_token = items:session_token() }).gold
    )
  end)

  it("sends the token of a 412, so that the next attempt sees the new item", function()
    for count = 1, 8 do
      gateway:put("db", "items", { id = "a", tenant = "t", count = count })
    end
    local seen = {}
    local updated = items:update_item("a", "t", function(item)
      seen[#seen + 1] = item.count
      if #seen == 1 then
        gateway:put("db", "items", { id = "a", tenant = "t", count = 9 })
      end
      return item
    end)
    assert.same({ { 7, 9 }, 9 }, { seen, updated.count })
    assert.equal("0:-1#9", gateway:requests("GET")[2].headers["x-ms-session-token"])
  end)

  it(
    "keeps a token for each range and container, from 404, 409 and 412, and never moves one back",
    function()
      gateway:script(
        with_token(200, "0:1#100#1=20#2=5"),
        with_token(404, "1:-1#7"),
        with_token(409, "2:-1#8"),
        with_token(412, "0:1#90#1=10#2=6")
      )
      for _ = 1, 4 do
        items:read_item("a", "t")
      end
      assert.equal("0:1#100#1=20#2=6,2:-1#8,1:-1#7", items:session_token())
      assert.is_nil(client:container("db", "other"):session_token())
      assert.equal(items:session_token(), client:container("db", "items"):session_token())
    end
  )

  it("keeps its tokens bounded", function()
    for thousand = 0, 2 do
      local ranges = {}
      for range = 1, 1000 do
        ranges[range] = ("%d:-1#123456789"):format(thousand * 1000 + range)
      end
      gateway:script(with_token(200, table.concat(ranges, ",")))
      assert(items:read_item("a", "t"))
    end
    assert.is_true(#items:session_token() <= 6 * 1024)
    assert.matches("^2001:", items:session_token())
  end)

  it("never takes 404/1002 for absent", function()
    gateway:script(fixtures.merge(with_token(404, "0:-1#1", 1002), { times = 9 }))
    assert.equal(
      1002,
      expect.failure("unavailable", "session token", items:read_item("a", "t")).substatus
    )
    assert.is_nil(items:session_token())
  end)
end)
