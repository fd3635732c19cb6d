local dkjson = require("dkjson")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

describe("starting a Cosmos host #drivers", function()
  local gateway = fixtures.gateway()

  local function host(settings)
    return fixtures.cosmos_host(gateway.connection_string, settings)
  end

  local function trail()
    local lines = {}
    for position, request in ipairs(gateway:requests()) do
      lines[position] = request.method .. " " .. request.path
    end
    return lines
  end

  it("reads first, and creates only what is missing", function()
    assert(host():start())
    assert.same({
      "GET /dbs/mississippi/colls/snapshots",
      "GET /dbs/mississippi",
      "POST /dbs",
      "POST /dbs/mississippi/colls",
    }, trail())
    assert(host():start())
    assert.same({ "GET /dbs/mississippi/colls/snapshots" }, trail())
  end)

  it("asks for hash version 2, leaves /data out of the index, and sets no throughput", function()
    assert(host():start())
    local request = gateway:requests("POST")[2]
    local body = dkjson.decode(request.body)
    assert.same(
      { paths = { "/snapshotPartitionKey" }, kind = "Hash", version = 2 },
      body.partitionKey
    )
    assert.same({ { path = "/data/?" } }, body.indexingPolicy.excludedPaths)
    assert.is_nil(request.headers["x-ms-offer-throughput"])
  end)

  it("survives another host that starts at the same time", function()
    gateway:script({ method = "POST", delay = 0.05, times = 4 })
    local function start()
      assert(host():start())
    end
    fixtures.together(start, start)
    assert.equal(4, #gateway:requests("POST"))
  end)

  it("survives a lost reply to each create, and a container that is slow to appear", function()
    gateway:script({ path = "dbs$", drop = "after" }, { path = "colls$", drop = "after" })
    local store = fixtures.store_of(host())
    gateway:script({ status = 404, headers = { ["x-ms-substatus"] = 1003 } })
    assert(store:write(fixtures.stream():at(1), { data = "" }))
  end)

  it("refuses a container with another partition key path, and leaves it alone", function()
    gateway:create_container("mississippi", "snapshots", { paths = { "/tenant" } })
    expect.failure("invalid_operation", "'/tenant', not '/snapshotPartitionKey'", host():start())
    assert.same({ "GET /dbs/mississippi/colls/snapshots" }, trail())
  end)

  it("only verifies with create = false, and can be tried again", function()
    local same = host()
    expect.failure("not_found", "does not exist", same:start({ create = false }))
    assert.same({}, gateway:requests("POST"))
    assert(same:start())
  end)

  it("needs no right to create what exists", function()
    gateway:configure({ may_not_create = true })
    expect.failure("forbidden", "create them beforehand", host():start())
    gateway:create_container(
      "mississippi",
      "snapshots",
      { paths = { "/snapshotPartitionKey" }, version = 2 }
    )
    assert(host():start())
  end)

  it("can be cancelled while it waits", function()
    local cancel = tributary.cancellation()
    gateway:script({ delay = 5 })
    fixtures.together(function()
      expect.failure("cancelled", "", host():start({ cancel = cancel }))
    end, function()
      tributary.sleep(0.05)
      cancel:cancel()
    end)
  end)

  it(
    "names a wrong key, a broken connection string and an id that Cosmos cannot address",
    function()
      local wrong = gateway.connection_string:gsub("Key=....", "Key=AAAA")
      expect.failure(
        "unauthorized",
        "key or token was not accepted",
        fixtures.cosmos_host(wrong):start()
      )
      expect.failure(
        "configuration",
        "no AccountKey",
        fixtures.cosmos_host("AccountEndpoint=https://a.example/"):start()
      )
      expect.failure(
        "argument",
        "container id 'a/b'",
        host({ snapshot = { container_id = "a/b" } }):start()
      )
    end
  )

  it("is what a client's own create calls do", function()
    local client = tributary.cosmos_client(gateway.connection_string)
    expect.failure("not_found", "", client:create_container_if_not_exists("d b", "é", "/tenant"))
    gateway:requests()
    for _ = 1, 2 do
      assert.is_true(client:create_database_if_not_exists("d b"))
      local container = assert(
        client:create_container_if_not_exists(
          "d b",
          "é",
          "/tenant",
          { default_ttl = 60, throughput = 400 }
        )
      )
      assert.equal(60, container:read_properties().defaultTtl)
    end
    local creates = gateway:requests("POST")
    assert.same({ 2, "400" }, { #creates, creates[2].headers["x-ms-offer-throughput"] })
    expect.failure(
      "invalid_operation",
      "/tenant",
      client:create_container_if_not_exists("d b", "é", "/other")
    )
    expect.failure("argument", "/name", client:create_container_if_not_exists("d b", "c", "tenant"))
    expect.failure(
      "argument",
      "default_ttl",
      client:create_container_if_not_exists("d b", "c", "/t", { default_ttl = 0 })
    )
  end)
end)
