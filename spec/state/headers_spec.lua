local expect = require("spec.support.expect")
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
local BAD = { headers = { traceparent = "a\r\nx-evil: 1" } }
local PLAYER, LEDGER = "A.B.PLAYER.V1", "A.B.LEDGER.V1"
local stream = fixtures.stream()

local function add_types(runtime)
  runtime:add_snapshot_type({
    name = PLAYER,
    history = false,
    leases = { duration = 600 },
    default = function()
      return { gold = 0 }
    end,
  })
  runtime:add_snapshot_type({ name = LEDGER, reducers_hash = "9F2C" })
end

local function earn(state)
  state.gold = state.gold + 1
  return state
end

-- Hands `try` each call of a host that does I/O, in an order in which all succeed.
local function each_call(host, try)
  local store = host.services:get("snapshot_storage_provider")
  local players, ledgers = host:states(PLAYER), host:snapshots(LEDGER)
  try(store, "write", stream:at(1), { data = "" })
  try(store, "read", stream:at(1))
  try(store, "latest", stream)
  try(store, "versions", stream)
  try(store, "prune", stream, {})
  try(store, "delete", stream:at(1))
  try(store, "delete_all", stream)
  try(ledgers, "save", "a", 1, {})
  try(ledgers, "load", "a")
  try(ledgers, "load_many", { "a" })
  try(players, "save", { entity_id = "a", state = { gold = 0 } })
  try(players, "update", "a", earn)
  try(players, "load", "a")
  try(players, "load_many", { "a" })
  try(players, "restore", "a", (try(players, "backup", "a")))
  try(players, "backups", "a")
  try(players, "send", "b", { gift = 1 })
  local lease = try(players, "acquire", "a")
  earn(lease.state)
  try(lease, "save")
  try(lease, "poll")
  try(lease, "once", "purchase", earn)
  earn(lease.state)
  try(lease, "send", "b", { gift = 2 })
  earn(lease.state)
  try(host, "save_together", { lease })
  earn(lease.state)
  try(lease, "release")
  assert.equal(6, players:load("a").state.gold)
  try(players, "delete", "b")
  try(host, "erase", "a")
  earn(try(players, "acquire", "c").state)
  try(host, "stop")
end

local function call_with(options, object, name, ...)
  local arguments = { ... }
  arguments[#arguments + 1] = options
  return object[name](object, (table.unpack or unpack)(arguments)) -- luacheck: ignore 113
end

describe("the call options headers and context #drivers", function()
  local gateway = fixtures.gateway()
  local reports

  local function observed()
    reports = {}
    return {
      on_request = function(report)
        reports[#reports + 1] = report
      end,
    }
  end

  -- The library's own lookups and background work serve many calls, and carry nothing.
  local function carried(object, name, ...)
    local context = {}
    gateway:requests()
    reports = {}
    local result =
      assert(call_with({ headers = { traceparent = TRACE }, context = context }, object, name, ...))
    local sent, told = 0, 0
    for _, request in ipairs(gateway:requests()) do
      sent = sent + (request.headers.traceparent == TRACE and 1 or 0)
    end
    for _, report in ipairs(reports) do
      told = told + (report.context == context and report.attempts or 0)
    end
    assert.is_true(sent > 0, name)
    assert.equal(told, sent, name)
    return result
  end

  it("reach the requests and reports of every call of a host", function()
    local host =
      fixtures.cosmos_host(gateway.connection_string, { client = observed(), compose = add_types })
    carried(host, "start")
    each_call(host, carried)
  end)

  it("reach every attempt and page, whatever becomes of the caller's table", function()
    local container, client = fixtures.container(gateway, observed())
    for _, id in ipairs({ "a", "b", "c" }) do
      gateway:script({ status = 429 })
      carried(container, "create_item", { id = id, tenant = "t", gold = 0 }, "t")
    end
    carried(container, "update_item", "a", "t", earn)
    carried(container, "patch_item", "a", "t", { tributary.patch.set("/gold", 5) })
    carried(container, "execute_batch", "t", { tributary.batch.read("a") })
    carried(client, "create_container_if_not_exists", "db", "other", "/tenant")

    local headers = { traceparent = TRACE }
    local options = { partition_key = "t", page_size = 1, headers = headers, context = false }
    local cursor = container:query("SELECT * FROM c", options)
    headers.traceparent, reports = "\n", {}
    assert.equal(3, #cursor:all())
    local requests = gateway:requests()
    assert.equal(3, #requests)
    for page, request in ipairs(requests) do
      assert.same({ TRACE, false }, { request.headers.traceparent, reports[page].context })
    end
    assert(container:read_item("a", "t"))
    assert.same({}, { gateway:requests()[1].headers.traceparent, reports[4].context })
    client:close()
  end)

  it("send the most headers that a call takes, beside a query's own", function()
    local container, client = fixtures.container(gateway)
    local headers = {}
    for number = 1, 24 do
      headers["x-" .. number] = ("v"):rep(600)
    end
    local options = { partition_key = "t", page_size = 1, headers = headers }
    assert(container:query("SELECT * FROM c", options):all())
    local sent = gateway:requests()[1].headers
    for name, value in pairs(headers) do
      assert.equal(value, sent[name])
    end
    headers["x-25"] = "v"
    expect.failure("argument", "24 headers", container:query("SELECT * FROM c", options):all())
    client:close()
  end)

  it("are passed to a custom provider, unless a header is bad", function()
    local seen
    local host = fixtures.host(function(runtime, services)
      add_types(runtime)
      runtime:add_sqlite_snapshot_storage_provider(":memory:")
      services:decorate("snapshot_storage_provider", function()
        local function note(_, _, options)
          seen = options
        end
        local provider = { format = "mine", supports_conditions = true }
        for _, name in ipairs({ "read", "latest", "write", "delete", "delete_all", "prune" }) do
          provider[name] = note
        end
        return provider
      end)
    end)
    assert(host:start())
    for _, typed in ipairs({ host:states(PLAYER), host:snapshots(LEDGER) }) do
      seen = nil
      expect.failure("argument", "traceparent", typed:load("a", BAD))
      assert.is_nil(seen)
      typed:load("a", { headers = { traceparent = TRACE }, context = 7 })
      assert.same({ { traceparent = TRACE }, 7 }, { seen.headers, seen.context })
    end
    host:stop()
  end)

  for _, provider in ipairs({ fixtures.providers[1], fixtures.providers[2] }) do
    it(
      "refuse a bad header on each call of a host, and lose nothing, on " .. provider.name,
      function()
        local host = provider.open(gateway, add_types)
        expect.failure("argument", "traceparent", host:start(BAD))
        local store = fixtures.store_of(host)
        expect.failure("argument", "traceparent", store:keys(nil, BAD):next())
        each_call(host, function(object, name, ...)
          expect.failure("argument", "traceparent", call_with(BAD, object, name, ...))
          return assert(call_with({ headers = { traceparent = TRACE } }, object, name, ...))
        end)
      end
    )

    it("refuse each header that could break a request, on " .. provider.name, function()
      local host = provider.open(gateway)
      local store = fixtures.store_of(host)
      local bad = { { a = "1", A = "2" }, { a = ("x"):rep(17000) } }
      for _, value in ipairs({ "", " ", "secret\n", "secret\r", "secret\0", "\127", "é" }) do
        bad[#bad + 1] = { a = value }
      end
      for name in
        ([[AUTHORIZATION x-ms-date Date Host Content-Length Transfer-Encoding Connection Expect
        Accept-Encoding Proxy-Authorization x-ms-version Content-Type If-Match If-None-Match Prefer
        x-ms-documentdb-is-upsert x-ms-documentdb-partitionkey x-ms-session-token x-ms-continuation
        x-ms-cosmos-batch-atomic x_ms_date a;]]):gmatch("%S+")
      do
        bad[#bad + 1] = { [name] = "secret" }
      end
      for _, name in ipairs({ "", "a b", "a: secret", "a\r\nb", "a\0" }) do
        bad[#bad + 1] = { [name] = "1" }
      end
      gateway:requests()
      for _, headers in ipairs(bad) do
        local options = { headers = headers }
        local failure =
          expect.failure("argument", "header", store:write(stream:at(1), { data = "" }, options))
        assert.not_matches("secret", failure.message)
      end
      for _, headers in ipairs({ { "a: 1" }, { a = 1 }, "a: 1" }) do
        expect.misuse("header", function()
          store:read(stream:at(1), { headers = headers })
        end)
      end
      assert.same({}, gateway:requests())
      expect.absent(store:read(stream:at(1)))
      host:stop()
    end)
  end
end)
