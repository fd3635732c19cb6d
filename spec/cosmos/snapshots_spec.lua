local dkjson = require("dkjson")
local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")

local fill = fixtures.fill

describe("snapshots in Cosmos #drivers", function()
  local gateway = fixtures.gateway()
  local stream = fixtures.stream()
  local key = stream:at(42)

  local function open(settings)
    local store = fixtures.store_of(fixtures.cosmos_host(gateway.connection_string, settings))
    gateway:requests()
    return store
  end

  local function put(fields, of)
    gateway:put(
      "mississippi",
      "snapshots",
      fixtures.merge({
        id = "42",
        type = "snapshot",
        snapshotPartitionKey = tostring(of or stream),
        version = 42,
        data = "e30=",
      }, fields)
    )
  end

  it("are written with exactly the fields of .NET, in one request with no reply body", function()
    assert(
      open():write(key, { data = '{"Balance":10.50}', data_content_type = "System.Text.Json" })
    )
    local requests = gateway:requests()
    assert.equal(1, #requests)
    assert.equal("return=minimal", requests[1].headers.prefer)
    assert.equal(
      '{"id":"42","type":"snapshot","snapshotPartitionKey":"BANK.ACCOUNT|BANK.ACCOUNT.STATE.V1|acc-1|9F2C",'
        .. '"brookName":"BANK.ACCOUNT","projectionType":"BANK.ACCOUNT.STATE.V1","projectionId":"acc-1",'
        .. '"reducersHash":"9F2C","version":42,"data":"eyJCYWxhbmNlIjoxMC41MH0=",'
        .. '"dataContentType":"System.Text.Json","dataSizeBytes":17}',
      requests[1].body
    )
  end)

  it("cost one request to read, and one for the latest", function()
    local store, long = open(), fixtures.stream(("x"):rep(200))
    fill(store, long, 1, 1)
    assert(store:read(long:at(1)))
    assert(store:latest(long))
    expect.absent(store:read(long:at(2)))
    assert.equal(4, #gateway:requests())
  end)

  it("are read with unknown fields ignored, and the version from the id", function()
    local store = open()
    put({ version = 7, reducersHash = "THEIRS", extra = { data = "x" }, dataSizeBytes = 2.0 })
    local envelope = assert(store:latest(stream))
    assert.same(
      { key, "{}", "THEIRS", 2 },
      { envelope.key, envelope.data, envelope.reducer_hash, envelope.data_size_bytes }
    )
  end)

  it("are corrupt when damaged, and never skipped or lost", function()
    local store = open()
    fill(store, stream, 1, 1)
    for _, data in ipairs({ "Q=Q=", "e30", "e3 0=", "e30=\n", "!!!!", 5, dkjson.null }) do
      put({ data = data })
      expect.failure("corrupt", "'data'", store:read(key))
      expect.failure("corrupt", "'data'", store:latest(stream))
    end
    assert.same({ 1, 42 }, store:versions(stream))
    put({ id = "latest" })
    assert.equal(0, expect.failure("corrupt", "'latest'", store:prune(stream, {})).removed)
    assert.equal(3, #gateway:items("mississippi", "snapshots"))
  end)

  it("refuse a partition key past 2048 bytes before anything is sent", function()
    expect.failure(
      "argument",
      "2048",
      open():write(fixtures.stream(("é"):rep(1024)):at(1), { data = "" })
    )
    assert.same({}, gateway:requests())
  end)

  it("are found behind an empty page, with an empty one after", function()
    local store = open()
    fill(store, stream, 41, 42)
    local function pages()
      local function page(documents, continuation)
        return {
          method = "POST",
          status = 200,
          headers = { ["x-ms-continuation"] = continuation },
          body = '{"Documents":' .. documents .. "}",
        }
      end
      gateway:reset()
      gateway:create_container(
        "mississippi",
        "snapshots",
        { paths = { "/snapshotPartitionKey" }, version = 2 }
      )
      put({ id = "41" })
      local stored = gateway:items("mississippi", "snapshots")[1]
      return page("[]", "first"),
        page(dkjson.encode({ stored }), "second"),
        page("[]"),
        page('[{"id":"42"}]')
    end
    gateway:script(pages())
    assert.equal(stream:at(41), store:latest(stream).key)
    gateway:script(pages())
    assert.same({ 41 }, store:versions(stream))
    local requests = gateway:requests()
    assert.same({ [2] = "first", [3] = "second" }, {
      requests[1].headers["x-ms-continuation"],
      requests[2].headers["x-ms-continuation"],
      requests[3].headers["x-ms-continuation"],
    })
    local empty, item, _, last = pages()
    gateway:script(empty, item, last)
    assert.equal(1, store:prune(stream, {}))
  end)

  it("are listed in pages of query_batch_size, or of the service's choice", function()
    for size, pages in pairs({ [2] = 3, [-1] = 1 }) do
      local store = open({ snapshot = { query_batch_size = size } })
      fill(store, stream, 1, 5)
      gateway:requests()
      assert.equal(5, #store:versions(stream))
      local requests = gateway:requests()
      assert.same(
        { pages, tostring(size) },
        { #requests, requests[1].headers["x-ms-max-item-count"] }
      )
    end
  end)

  it("are pruned by the thousand in 20 requests", function()
    local store = open()
    fill(store, stream, 1, 1000)
    gateway:requests()
    assert.equal(999, store:prune(stream, {}))
    assert.equal(20, #gateway:requests())
    assert.same({ 1000 }, store:versions(stream))
  end)

  it("are deleted singly when one that is already gone sinks their batch", function()
    local store = open()
    fill(store, stream, 1, 3)
    gateway:script({
      status = 200,
      body = '{"Documents":[{"id":"0"},{"id":"1"},{"id":"2"},{"id":"3"}]}',
    })
    assert.equal(3, store:delete_all(stream))
    assert.equal(4, #gateway:requests("DELETE"))
    assert.same({}, store:versions(stream))
  end)

  it("are counted once when a batch's reply is lost", function()
    local store = open()
    fill(store, stream, 1, 4)
    gateway:script({ skip = 1, drop = "after" })
    assert.equal(3, store:prune(stream, {}))
    assert.same({ 4 }, store:versions(stream))
  end)

  it("go lowest first, and a failure part-way says how many went", function()
    local store = open()
    fill(store, stream, 1, 150)
    gateway:script({ skip = 3, status = 403 })
    assert.equal(100, expect.failure("forbidden", "403", store:prune(stream, {})).removed)
    assert.equal(101, store:versions(stream)[1])
  end)

  it("are not_found, and never absent, in a container that is missing", function()
    for _, plain in ipairs({ false, true }) do
      gateway:configure({ plain_404 = plain })
      local store =
        fixtures.cosmos_host(gateway.connection_string).services:get("snapshot_storage_provider")
      expect.failure("not_found", "container does not exist", store:read(key))
      expect.failure("not_found", "container does not exist", store:delete(key))
      expect.failure("not_found", "container does not exist", store:latest(stream))
      expect.failure(
        "not_found",
        "container does not exist",
        store:write(key, { data = "" }, { if_match = "*" })
      )
    end
  end)

  describe("in a container with hash version 1", function()
    local mine, theirs =
      fixtures.stream(("x"):rep(101) .. "a"), fixtures.stream(("x"):rep(101) .. "b")
    local store, warnings

    before_each(function()
      local logger
      logger, warnings = fixtures.logger()
      gateway:create_container("mississippi", "snapshots", { paths = { "/snapshotPartitionKey" } })
      store = open({ logger = logger })
      assert(store:write(theirs:at(1), { data = "theirs" }))
    end)

    it("never return, replace or delete another stream's document", function()
      local unstarted =
        fixtures.cosmos_host(gateway.connection_string).services:get("snapshot_storage_provider")
      local etag = store:read(theirs:at(1)).etag
      for _, each in ipairs({ store, unstarted }) do
        expect.absent(each:read(mine:at(1)))
        expect.absent(each:latest(mine))
        expect.failure("conflict", "another stream", each:write(mine:at(1), { data = "mine" }))
        expect.failure(
          "conflict",
          "another stream",
          each:write(mine:at(1), { data = "" }, { if_match = etag })
        )
        expect.failure("conflict", "", each:write(mine:at(1), { data = "" }, { if_absent = true }))
        assert.equal(0, each:delete(mine:at(1)))
        fill(each, mine, 2, 4)
        assert.equal(3, each:delete_all(mine))
      end
      assert.equal("theirs", store:read(theirs:at(1)).data)
    end)

    it("still work, with one warning", function()
      gateway:script({ method = "PUT", status = 412 })
      local etag = assert(store:write(theirs:at(1), { data = "again" }))
      expect.failure("precondition_failed", "", store:delete(theirs:at(1), { if_match = '"0"' }))
      assert.equal(1, store:delete(theirs:at(1), { if_match = etag }))
      expect.failure(
        "precondition_failed",
        "deleted",
        store:write(theirs:at(1), { data = "" }, { if_match = "*" })
      )
      assert.equal(1, #warnings)
      assert.matches("^warn: .*first 100 bytes", warnings[1])
    end)
  end)
end)
