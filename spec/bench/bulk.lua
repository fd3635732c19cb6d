-- 100,000 upserts by `bulk`, beside the official SDK's own bulk and 64 of its single calls at a time;
-- and ten times as many, to show the memory. nginx makes up the replies, for 8 ranges. Then 3,000
-- against a budget of 200 operations a second.
local Gateway = require("spec.support.gateway")
local json = require("spec.support.gateway.json")
local Nginx = require("spec.support.nginx")
local Ranges = require("spec.support.gateway.ranges")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local ITEMS, BUDGETED = 100000, 3000

local function upsert_all(connection_string, count)
  local client, number = assert(tributary.cosmos_client(connection_string)), 0
  local result = assert(client:container("db", "items"):bulk(function()
    number = number + 1
    local id = "player-" .. number
    return number <= count
        and { id, tributary.batch.upsert({ id = id, score = number, notes = ("x"):rep(200) }) }
      or nil
  end))
  assert(result.succeeded == count, result.failures[1])
  return client:stats()
end

if arg[1] == "client" then
  upsert_all(arg[2], tonumber(arg[3]))
  return print(os.clock(), require("spec.support.memory")("VmHWM"))
end

local SERVER = [[
  default_type application/json;
  keepalive_requests 10000000;
  client_body_buffer_size 4m;
  add_header x-ms-session-token "0:-1#42";
  add_header x-ms-request-charge 7.5;
  add_header etag 1;
  location = / { return 200 '{"id":"localhost","writableLocations":[],"readableLocations":[],"userConsistencyPolicy":{"defaultConsistencyLevel":"Session"}}'; }
  location ~ /colls/items$ { return 200 '{"id":"items","_rid":"d9RzAJRFKgw=","partitionKey":{"paths":["/id"],"kind":"Hash","version":2}}'; }
  location ~ /pkranges$ {
    if ($http_if_none_match) { return 304; }
    return 200 '%s';
  }
  location ~ /docs$ {
    content_by_lua_block {
      ngx.req.read_body()
      local body = ngx.req.get_body_data()
      if not ngx.var.http_x_ms_cosmos_is_batch_request then
        return ngx.print(ngx.var.http_prefer and "" or body)
      end
      local _, count = body:gsub('"operationType"', "")
      ngx.print("[", ('{"statusCode":201,"requestCharge":7.5,"eTag":"1"},'):rep(count):sub(1, -2), "]")
    }
  }
]]

local ranges = Ranges.new()
ranges:divide(8)
local server = Nginx.start({
  listen = "ssl",
  server = Nginx.CERTIFICATE
    .. SERVER:format(json.encode({ _rid = "d9RzAJRFKgw=", PartitionKeyRanges = ranges.live })),
})
local account = Gateway.connection_string_for("https://localhost:" .. server.port)
local sdk = {
  "NODE_EXTRA_CA_CERTS=" .. os.getenv("SSL_CERT_FILE"),
  "node",
  "spec/bench/bulk_sdk.js",
  account,
  ITEMS,
}

local jit_path = "LUA_CPATH=" .. os.getenv("TRIBUTARY_SPEC_JIT_CPATH")
local clients = {
  { name = "Lua 5.4", rounds = 5, "lua5.4", arg[0], "client", account, ITEMS },
  { name = "LuaJIT", rounds = 5, jit_path, "luajit", arg[0], "client", account, ITEMS },
  { name = "SDK, bulk", rounds = 5, "WAY=bulk", table.unpack(sdk) },
  { name = "SDK, 64 at a time", rounds = 1, "WAY=single", table.unpack(sdk) },
  {
    name = "Lua 5.4, ten times as many",
    rounds = 1,
    "lua5.4",
    arg[0],
    "client",
    account,
    10 * ITEMS,
  },
}

-- The clients take turns, so that a busy moment does not fall on one. Each row is the median round.
local measured, problem = pcall(function()
  for round = 1, clients[1].rounds do
    for _, client in ipairs(clients) do
      if round <= client.rounds then
        local cpu, peak =
          shell.check(shell.command("env", table.unpack(client))):match("(%S+)%s+(%S+)")
        client.runs = client.runs or {}
        client.runs[round] = { cpu = tonumber(cpu), peak = peak / 1024 }
      end
    end
  end
end)
server:stop()
assert(measured, problem)

for _, client in ipairs(clients) do
  table.sort(client.runs, function(a, b)
    return a.cpu < b.cpu
  end)
  client.median = client.runs[math.ceil(client.rounds / 2)]
end
report.headings({ "Client", "CPU s", "Of the SDK's bulk", "Peak MiB" })
for _, client in ipairs(clients) do
  local cpu, peak = client.median.cpu, client.median.peak
  local share = cpu / clients[3].median.cpu
  report.row({ client.name, ("%.2f"):format(cpu), ("%.2f"):format(share), ("%.0f"):format(peak) })
end
print()

local gateway = Gateway.start()
for _, count in ipairs({ 1, 8 }) do
  gateway:create_container("db", "items", { paths = { "/id" }, version = 2 })
  gateway:call("repartition", { database = "db", container = "items", count = count })
  gateway:configure({ budget = { requests = 20, seconds = 0.1 } })
  local started = os.time()
  local stats = upsert_all(gateway.connection_string, BUDGETED)
  print(
    ("Against a budget, in %d range(s): %.2f requests and %.0f bytes for each that succeeds, in %d s."):format(
      count,
      stats.requests / BUDGETED,
      stats.bytes_sent / BUDGETED,
      os.time() - started
    )
  )
end
gateway:stop()
