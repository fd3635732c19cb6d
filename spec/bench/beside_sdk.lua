-- Reading a container of 8 ranges over TLS, beside the official SDK. Each figure is the median of its
-- rounds, and a round runs every client in turn, each in a fresh process. A container's id is its size.
local Gateway = require("spec.support.gateway")
local json = require("spec.support.gateway.json")
local Nginx = require("spec.support.nginx")
local Ranges = require("spec.support.gateway.ranges")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")

local SERVER = [[
  default_type application/json;
  keepalive_requests 10000000;
  set $session_token "0:-1#42";
  add_header x-ms-session-token $session_token;
  add_header x-ms-request-charge 9.5;
  location = / { return 200 '{"id":"localhost","writableLocations":[],"readableLocations":[],"userConsistencyPolicy":{"defaultConsistencyLevel":"Session"}}'; }
  location ~ /colls/([^/]+)$ { return 200 '{"id":"$1","_rid":"d9RzAJRFKgw=","partitionKey":{"paths":["%s"],"kind":"Hash","version":2}}'; }
  location ~ /pkranges$ {
    add_header etag 1;
    if ($http_if_none_match) { return 304; }
    return 200 '%s';
  }
  location ~ /colls/(\d+)/docs$ {
    content_by_lua_block { %s }
  }
]]

local function clients_of(bench)
  local script = shell.file(("print(require(%q)(...))"):format(bench.client))
  return {
    { "Lua 5.4", "lua5.4", script },
    { "LuaJIT", "LUA_CPATH=" .. os.getenv("TRIBUTARY_SPEC_JIT_CPATH"), "luajit", script },
    { "SDK", "NODE_EXTRA_CA_CERTS=" .. os.getenv("SSL_CERT_FILE"), "node", bench.sdk },
  }
end

local function measure(bench, connection_string, workload)
  local clients, figures = clients_of(bench), {}
  for round = 1, bench.rounds do
    for _, client in ipairs(clients) do
      local output = shell.check(
        shell.command("env", table.unpack(client, 2))
          .. " "
          .. shell.command(connection_string, table.unpack(workload))
      )
      local own = figures[client] or { cpu = {}, peak = {} }
      local cpu, peak = output:match("(%S+)%s+(%S+)")
      figures[client], own.cpu[round], own.peak[round] = own, cpu * 1000, peak / 1024
    end
  end
  local sdk = report.percentile(figures[clients[3]].cpu, 0.5)
  for _, client in ipairs(clients) do
    local cpu = report.percentile(figures[client].cpu, 0.5)
    report.row({
      table.concat(workload, " | ", #workload - #bench.headings + 1),
      client[1],
      ("%.0f"):format(cpu),
      ("%.2f"):format(cpu / sdk),
      ("%.0f"):format(report.percentile(figures[client].peak, 0.5)),
    })
  end
end

-- `pages` is the Lua with which nginx answers for documents. A workload is the clients' arguments, the
-- last of which have `headings`.
return function(bench)
  local ranges = Ranges.new()
  ranges:divide(8)
  local listing = json.encode({ _rid = "d9RzAJRFKgw=", PartitionKeyRanges = ranges.live })
  local server = Nginx.start({
    listen = "ssl",
    server = Nginx.CERTIFICATE .. SERVER:format(bench.key_path, listing, bench.pages),
  })
  local connection_string = Gateway.connection_string_for("https://localhost:" .. server.port)

  local headings = { "Client", "CPU ms", "Of the SDK's", "Peak MiB" }
  for position, heading in ipairs(bench.headings) do
    table.insert(headings, position, heading)
  end
  report.headings(headings)
  local measured, problem = pcall(function()
    for _, workload in ipairs(bench.workloads) do
      measure(bench, connection_string, workload)
    end
  end)
  server:stop()
  assert(measured, problem)
end
