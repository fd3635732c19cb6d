local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local DOCS = "/dbs/db/colls/items/docs"

describe("client:request #drivers", function()
  local gateway = fixtures.gateway()
  local container, client, reports

  before_each(function()
    reports = {}
    container, client = fixtures.container(gateway, {
      on_request = function(report)
        reports[#reports + 1] = report
      end,
    })
  end)

  after_each(function()
    client:close()
  end)

  it("signs the account, feeds and items, with each method", function()
    local id, key = "é 1;a=b&c:@", { partition_key = "é" }
    local function send(method, path, body)
      return assert(client:request(method, path, fixtures.merge({ body = body }, key)))
    end
    assert.equal("gateway", client:request("GET", "/").body.id)
    assert.same({ { id = "db" } }, client:request("GET", "dbs", { context = 7 }).body.Databases)
    assert.same({ "request", 7 }, { reports[2].operation, reports[2].context })

    local created = send("POST", DOCS, { id = id, tenant = "é" })
    assert.same({ 201, created.body._etag }, { created.status, created.headers.etag })
    assert.matches("GMT$", created.headers.date)
    send("PUT", DOCS .. "/" .. id, tributary.json.encode({ id = id, tenant = "é", n = 1 }))
    send("PATCH", DOCS .. "/" .. id, { operations = { { op = "incr", path = "/n", value = 2 } } })
    assert.equal(3, container:read_item(id, "é").n)
    local deleted = send("DELETE", DOCS .. "/" .. id)
    assert.same({ 204 }, { deleted.status, deleted.body })
    local failure = expect.failure("not_found", "", client:request("GET", DOCS .. "/" .. id, key))
    assert.same({ 404, "resource" }, { failure.status, failure.reason })
  end)

  it("signs an offer with its id in lower case", function()
    assert(client:request("GET", "/offers/AbC"))
    local sent = gateway:requests()[1]
    local text = ("get\noffers\nabc\n%s\n\n"):format(sent.headers["x-ms-date"]:lower())
    assert.equal("/offers/AbC", sent.path)
    assert.is_true(gateway:call("signs", { text = text, header = sent.headers.authorization }))
  end)

  it("takes the headers that choose an operation", function()
    local etag = assert(container:create_item({ id = "a", tenant = "t" }, "t"))._etag
    local page = assert(client:request("POST", DOCS, {
      body = { query = "SELECT c.id FROM c", parameters = tributary.json.array() },
      headers = {
        ["content-TYPE"] = "application/query+json",
        ["x-ms-documentdb-isquery"] = "true",
      },
    }))
    assert.same({ { id = "a" } }, page.body.Documents)
    local headers = { ["If-None-Match"] = etag, ["x-ms-documentdb-partitionkey"] = '["t"]' }
    assert.equal(304, client:request("GET", DOCS .. "/a", { headers = headers }).status)
    expect.failure(
      "argument",
      "also given",
      client:request("GET", DOCS .. "/a", { headers = headers, partition_key = "t" })
    )
  end)

  it("refuses a path, method, body or header that would send something else", function()
    for _, path in ipairs({
      "",
      "//localhost/dbs",
      "https://localhost/dbs",
      "@localhost/dbs",
      "/dbs/",
      "/dbs/db/colls/",
      "/dbs//colls",
      "/dbs/db/colls/..",
      "/dbs/db/../db",
      "/dbs/.",
      "/dbs/%2e%2e",
      "/dbs/db?a=b",
      "/dbs/db#a",
      "/dbs/a\\b",
      "/dbs/db ",
      "/dbs/db\0",
      "/dbs/db\r\nx: 1",
      "/dbs/\255",
    }) do
      expect.failure("argument", "path", client:request("DELETE", path))
    end
    for _, method in ipairs({ "", "get", "HEAD", "CONNECT", "GET /dbs", "GET\0", "POST" }) do
      expect.failure("argument", "method", client:request(method, "/dbs"))
    end
    expect.failure("argument", "body", client:request("GET", "/dbs", { body = {} }))
    expect.failure("argument", "body", client:request("POST", "/dbs", { body = "" }))
    local large = ("x"):rep(2200000)
    expect.failure("too_large", "2 MB", client:request("POST", "/dbs", { body = large }))
    for _, name in ipairs({ "Authorization", "Host", "Content-Length", "X-HTTP-Method-Override" }) do
      expect.failure("argument", name, client:request("GET", "/", { headers = { [name] = "1" } }))
    end
    expect.misuse("body", function()
      client:request("POST", "/dbs", { body = 1 })
    end)
    assert.same({}, gateway:requests())
  end)

  it("sends only a GET again after a lost reply, and anything after a 429", function()
    gateway:script({ drop = "after" })
    assert(client:request("GET", "/dbs/db"))
    assert.equal(2, #gateway:requests("GET"))
    for _, method in ipairs({ "POST", "PUT", "PATCH", "DELETE" }) do
      gateway:script({ method = method, status = 429 }, { method = method, drop = "before" })
      local options = { body = method ~= "DELETE" and { id = "a" } or nil }
      expect.failure("outcome_unknown", "", client:request(method, DOCS .. "/a", options))
      assert.equal(2, #gateway:requests(method))
    end
  end)

  it("takes any JSON value for an answer, but not a proxy's page", function()
    local function run()
      return client:request("POST", "/dbs/db/colls/items/sprocs/s", { body = "[]" })
    end
    gateway:script({ status = 200, body = "false" })
    assert.is_false(run().body)
    gateway:script({ raw = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" })
    expect.failure("outcome_unknown", "proxy", run())
  end)

  it("sends nothing but a GET when the client is read_only", function()
    local reader = assert(tributary.cosmos_client(gateway.connection_string, { read_only = true }))
    for _, method in ipairs({ "POST", "PUT", "PATCH", "DELETE" }) do
      local options = { body = method ~= "DELETE" and { id = "a" } or nil }
      expect.failure("forbidden", "read_only", reader:request(method, "/dbs/db", options))
    end
    assert.same({}, gateway:requests())
    assert.equal(200, reader:request("GET", "/dbs/db").status)
    reader:close()
  end)
end)
