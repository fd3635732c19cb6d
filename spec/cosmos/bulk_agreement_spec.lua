-- The wire format of a bulk, against a client and a server that are not ours.
local bulks = require("spec.support.bulks")
local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local sdk = require("spec.support.sdk")
local tributary = require("tributary")

local create, increment, list = bulks.create, bulks.increment, bulks.list
local repartition, summary = bulks.repartition, bulks.summary

describe("bulk requests #once", function()
  local gateway = fixtures.gateway()

  it("are taken by the gateway from the official SDK, whose headers are ours", function()
    local items, client = fixtures.container(gateway)
    repartition(gateway, { count = 2 })
    gateway:configure({ results = { ["7"] = { { statusCode = 429, retryAfterMilliseconds = 1 } } } })
    gateway:put("db", "items", { id = "1", tenant = "t1", n = 0 })
    gateway:put("db", "items", { id = "a", tenant = "t", n = 0 })
    local operations = list(30, function(id, tenant)
      local item = { id = id, tenant = tenant, n = 0 }
      return { operationType = "Create", partitionKey = tenant, resourceBody = item }
    end)
    operations[31] = { operationType = "Delete", partitionKey = "t", id = "absent" }
    operations[32] = {
      operationType = "Patch",
      partitionKey = "t",
      id = "a",
      resourceBody = { operations = { { op = "incr", path = "/n", value = 1 } } },
    }
    local expected = list(30, function()
      return 201
    end)
    expected[1], expected[31], expected[32] = 409, 404, 200
    assert.same(expected, sdk.bulk(gateway.connection_string, "db", "items", operations))
    assert.same({ 31, 1 }, { #gateway:items("db", "items"), items:read_item("a", "t").n })

    local function batch_headers()
      local found = {}
      for name, value in pairs(gateway:requests("POST")[1].headers) do
        found[name] = name:find("batch") and value:lower() or name:find("partitionkey") and true
      end
      return found
    end
    local theirs = batch_headers()
    assert.same({ 30 }, summary(items:bulk(list(30, increment))))
    assert.same(theirs, batch_headers())
    client:close()
  end)

  it("are taken from us by a server that is not ours", function()
    local server = Gateway.connection_string_for(os.getenv("TRIBUTARY_SPEC_HTTPS"))
    local client, database = assert(tributary.cosmos_client(server)), fixtures.unique_name()
    assert(client:create_database_if_not_exists(database))
    local items = assert(client:create_container_if_not_exists(database, "items", "/tenant"))
    assert(items:bulk(list(2, create)))
    local before = client:stats().requests
    assert.same({ 48, "1 conflict", "2 conflict" }, summary(items:bulk(list(50, create))))
    assert.equal(before + 1, client:stats().requests)
    assert.equal(0, items:read_item("50", "t50").n)
    client:close()
  end)
end)
