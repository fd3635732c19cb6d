-- An ORDER BY over 8 ranges, beside the official SDK. Each figure is the median of its rounds, and a
-- round runs every client in turn, each in a fresh process. nginx makes up the pages.
local Gateway = require("spec.support.gateway")
local json = require("spec.support.gateway.json")
local Nginx = require("spec.support.nginx")
local plan = require("spec.support.gateway.plan")
local Ranges = require("spec.support.gateway.ranges")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")
local sql = require("spec.support.gateway.sql")

local ROUNDS, SQL = tonumber(arg[1]) or 3, "SELECT * FROM c ORDER BY c.score"
local WORKLOADS = { { 100000, 100 }, { 300000, 100 } } -- rows, and page size

local ranges = Ranges.new()
ranges:divide(8)

local SERVER = [[
  default_type application/json;
  keepalive_requests 10000000;
  add_header x-ms-session-token "0:-1#42";
  add_header x-ms-request-charge 9.5;
  location = / { return 200 '{"id":"localhost","writableLocations":[],"readableLocations":[],"userConsistencyPolicy":{"defaultConsistencyLevel":"Session"}}'; }
  location ~ /colls/([^/]+)$ { return 200 '{"id":"$1","_rid":"d9RzAJRFKgw=","partitionKey":{"paths":["/id"],"kind":"Hash","version":2}}'; }
  location ~ /pkranges$ {
    add_header etag 1;
    if ($http_if_none_match) { return 304; }
    return 200 '%s';
  }
  location ~ /colls/(\d+)/docs$ {
    content_by_lua_block { require("spec.bench.query_server")(%q, tonumber(ngx.var[1])) }
  }
]]

local server = Nginx.start({
  listen = "ssl",
  server = Nginx.CERTIFICATE .. SERVER:format(
    json.encode({ _rid = "d9RzAJRFKgw=", PartitionKeyRanges = ranges.live }),
    json.encode((plan.make(sql.parse(SQL))))
  ),
})
local connection_string = Gateway.connection_string_for("https://localhost:" .. server.port)

local script = shell.file('print(require("spec.bench.query_client")(...))')
local CLIENTS = {
  { "Lua 5.4", "lua5.4", script },
  { "LuaJIT", "LUA_CPATH=" .. os.getenv("TRIBUTARY_SPEC_JIT_CPATH"), "luajit", script },
  {
    "SDK",
    "NODE_EXTRA_CA_CERTS=" .. os.getenv("SSL_CERT_FILE"),
    "node",
    "spec/bench/query_sdk.js",
  },
}

local function measure(rows, page_size)
  local figures = {}
  for round = 1, ROUNDS do
    for _, client in ipairs(CLIENTS) do
      local output = shell.check(
        shell.command("env", table.unpack(client, 2))
          .. " "
          .. shell.command(connection_string, SQL, rows, page_size)
      )
      local own = figures[client] or { cpu = {}, peak = {} }
      local cpu, peak = output:match("(%S+)%s+(%S+)")
      figures[client], own.cpu[round], own.peak[round] = own, cpu * 1000, peak / 1024
    end
  end
  local sdk = report.percentile(figures[CLIENTS[3]].cpu, 0.5)
  for _, client in ipairs(CLIENTS) do
    local cpu = report.percentile(figures[client].cpu, 0.5)
    report.row({
      rows,
      page_size,
      client[1],
      ("%.0f"):format(cpu),
      ("%.2f"):format(cpu / sdk),
      ("%.0f"):format(report.percentile(figures[client].peak, 0.5)),
    })
  end
end

report.headings({ "Rows", "Page", "Client", "CPU ms", "Of the SDK's", "Peak MiB" })
local measured, problem = pcall(function()
  for _, workload in ipairs(WORKLOADS) do
    measure(workload[1], workload[2])
  end
end)
server:stop()
assert(measured, problem)
