-- Reads and writes beside the official SDK and bare libcurl. Each figure is the median of its
-- rounds, and a round runs every client in turn, each in a fresh process.
local canned = require("spec.support.canned")
local Gateway = require("spec.support.gateway")
local Nginx = require("spec.support.nginx")
local release = require("spec.support.release")
local report = require("spec.bench.report")
local shell = require("spec.support.shell")

local earlier_commit
if arg[1] == "--beside" then
  table.remove(arg, 1)
  earlier_commit = assert(table.remove(arg, 1), "--beside needs a commit")
end

local ROUNDS, KIB, MIB = tonumber(arg[3]) or 5, 1024, 1024 * 1024
-- By a payload's bytes, or a player's rows.
local COUNTS =
  { [KIB] = 3840, [64 * KIB] = 1280, [MIB] = 256, [27] = 2560, [400] = 768, [6700] = 64 }
local SDK_COUNTS =
  { [KIB] = 960, [64 * KIB] = 320, [MIB] = 64, [27] = 960, [400] = 320, [6700] = 64 }

local server, name_server

local function arguments(driver, workload, count)
  return driver,
    server.connection_string,
    workload.container,
    canned.STREAM,
    workload.operation,
    workload.size,
    count
end

-- The LUA_PATH and LUA_CPATH of a commit, or else of the working tree. client.lua is always today's.
local function paths(lua, commit)
  if commit then
    local path, cpath = release.build(commit, lua)
    return "./?.lua;" .. path:match("=(.*)"), cpath:match("=(.*)")
  end
  return os.getenv("LUA_PATH"),
    os.getenv(lua == "jit" and "TRIBUTARY_SPEC_JIT_CPATH" or "LUA_CPATH")
end

local function lua_client(lua, driver, commit)
  local path, cpath = paths(lua, commit)
  local script = shell.file('print(require("spec.bench.client")(...))')
  return function(workload, count)
    return shell.check(
      shell.command(
        "env",
        "LUA_PATH=" .. path,
        "LUA_CPATH=" .. cpath,
        lua == "jit" and "luajit" or "lua5.4",
        script,
        arguments(driver, workload, count)
      )
    )
  end
end

local function nginx_client(commit)
  local path, cpath = paths("jit", commit)
  return function(workload, count)
    local code = ('ngx.print(require("spec.bench.client")(%q, %q, %q, %q, %q, %d, %d))'):format(
      arguments("nginx", workload, count)
    )
    local nginx = Nginx.start({
      prefix = shell.command("env", "LUA_PATH=" .. path) .. " ",
      cpath = cpath,
      http = Nginx.directives_for(name_server),
      server = "lua_socket_buffer_size 128k; location / { content_by_lua_block { "
        .. code
        .. " } }",
    })
    local figures = nginx:get("/")
    nginx:stop()
    return figures
  end
end

local function our_client(kind, commit)
  return {
    name = commit and ("%s, at %s"):format(kind.name, commit) or kind.name,
    run = kind.driver == "nginx" and nginx_client(commit)
      or lua_client(kind.lua, kind.driver, commit),
    peers = kind.driver == "loop" and { "Bare libcurl, 64 at a time", "SDK, 64 at a time" }
      or { "Bare libcurl", "SDK, one at a time" },
  }
end

local function sdk_client(in_flight)
  return function(workload, count)
    return shell.check(
      shell.command(
        "env",
        "NODE_EXTRA_CA_CERTS=" .. os.getenv("SSL_CERT_FILE"),
        "node",
        "spec/bench/sdk.js",
        arguments(in_flight, workload, count)
      )
    )
  end
end

-- What any Cosmos request carries, with a signature that never changes.
local HEADERS = shell.command(
  "Accept: application/json",
  "User-Agent: bare-libcurl/0.1.0",
  "x-ms-version: 2020-07-15",
  "x-ms-cosmos-sdk-supportedcapabilities: 1",
  'x-ms-documentdb-partitionkey: ["' .. canned.STREAM .. '"]',
  "x-ms-date: Thu, 27 Apr 2017 00:51:12 GMT",
  "Authorization: type%3Dmaster%26ver%3D1.0%26sig%3Dc09PEVJrgp2uQRkr934kFbTqhByc7TVr3OHyqlu%2Bc%2Bc%3D"
)
local MORE_HEADERS = {
  read = shell.command(
    "x-ms-documentdb-query-enablecrosspartition: true",
    "x-ms-session-token: 0:-1#42"
  ),
  write = shell.command(
    "Content-Type: application/json",
    "x-ms-documentdb-is-upsert: true",
    "Prefer: return=minimal"
  ),
}

local function floor_client(http_version, in_flight)
  return function(workload, count)
    local url = ("%s/dbs/bench/colls/%s/docs%s"):format(
      server.endpoint,
      workload.container,
      workload.operation == "read" and "/1" or ""
    )
    local command = shell.command(
      ".build/spec-5.4/spec/bench_floor",
      http_version,
      in_flight,
      url,
      workload.operation,
      workload.size,
      count
    )
    return shell.check(("%s %s %s"):format(command, HEADERS, MORE_HEADERS[workload.operation]))
  end
end

local function chosen(all, pattern)
  local kept = {}
  for _, each in ipairs(all) do
    kept[#kept + 1] = each.name:find(pattern or "") and each or nil
  end
  return kept
end

local kinds = chosen({
  { name = "Bare libcurl, HTTP/2", run = floor_client("2", 1), is_bare = true },
  { name = "Bare libcurl", run = floor_client("1.1", 1), is_bare = true },
  { name = "Lua 5.4, blocking", lua = "5.4", driver = "blocking" },
  { name = "LuaJIT, blocking", lua = "jit", driver = "blocking" },
  { name = "nginx, one at a time", driver = "nginx" },
  { name = "SDK, one at a time", run = sdk_client(1), counts = SDK_COUNTS },
  { name = "Bare libcurl, 64 at a time", run = floor_client("1.1", 64), is_bare = true },
  { name = "Lua 5.4, loop of 64", lua = "5.4", driver = "loop" },
  { name = "LuaJIT, loop of 64", lua = "jit", driver = "loop" },
  { name = "SDK, 64 at a time", run = sdk_client(64), counts = SDK_COUNTS },
}, arg[1])

local clients, by_name = {}, {}
for _, kind in ipairs(kinds) do
  clients[#clients + 1] = kind.driver and our_client(kind) or kind
  by_name[kind.name] = clients[#clients]
  clients[#clients + 1] = kind.driver and earlier_commit and our_client(kind, earlier_commit) or nil
end

local workloads = {}
for _, kind in ipairs({ { "read", "bytes" }, { "read", "escaped" }, { "write", "bytes" } }) do
  for _, size in ipairs({ KIB, 64 * KIB, MIB }) do
    local name = ("%s %s%s"):format(
      kind[1],
      size == MIB and "1 MiB" or ("%d KiB"):format(size / KIB),
      kind[2] == "escaped" and ", `\\/`" or ""
    )
    workloads[#workloads + 1] =
      { name = name, operation = kind[1], container = kind[2] .. "-" .. size, size = size }
  end
end
for _, operation in ipairs({ "load", "save" }) do
  for _, player in ipairs({ { 27, "4 KB" }, { 400, "60 KB" }, { 6700, "1 MB" } }) do
    workloads[#workloads + 1] = {
      name = operation .. " " .. player[2],
      operation = operation,
      container = "state-" .. player[1],
      size = player[1],
      is_typed = true,
    }
  end
end
workloads = chosen(workloads, arg[2])

local function measure(workload)
  for _, client in ipairs(clients) do
    client[workload] = { cpu = {}, rate = {}, peak = {} }
  end
  for round = 1, ROUNDS do
    for _, client in ipairs(clients) do
      local count, figures = (client.counts or COUNTS)[workload.size], client[workload]
      if not (client.is_bare and workload.is_typed) then
        local cpu, wall, peak = client.run(workload, count):match("(%S+) (%S+) (%S+)")
        figures.cpu[round], figures.rate[round], figures.peak[round] =
          cpu / count * 1e6, count / wall, peak / KIB
      end
    end
  end
end

local function show_headings(title)
  local headings = { title }
  for column, client in ipairs(clients) do
    headings[column + 1] = client.name
  end
  report.headings(headings)
end

local function show_row(workload, figure)
  local cells = { workload.name }
  for column, client in ipairs(clients) do
    local median = report.percentile({ table.unpack(client[workload][figure]) }, 0.5) -- it sorts
    cells[column + 1] = median and ("%.0f"):format(median) or ""
  end
  report.row(cells)
  io.flush()
end

-- The peer is bare libcurl for bytes, and the SDK for typed state. Each round gives a ratio of its own,
-- so a machine that changes speed between rounds does not show.
local function show_ratios(workload)
  local cells = { workload.name }
  for column, client in ipairs(clients) do
    local peer = client.peers and by_name[client.peers[workload.is_typed and 2 or 1]]
    local ratios = {}
    for round, peers_cpu in ipairs(peer and peer[workload].cpu or {}) do
      ratios[round] = client[workload].cpu[round] / peers_cpu
    end
    cells[column + 1] = ratios[1] and ("%.2f"):format(report.percentile(ratios, 0.5)) or ""
  end
  report.row(cells)
end

server, name_server = canned.start({ KIB, 64 * KIB, MIB }, { 27, 400, 6700 }), Gateway.start()
show_headings("CPU µs per operation")
local measured, problem = pcall(function()
  for _, workload in ipairs(workloads) do
    measure(workload)
    show_row(workload, "cpu")
  end
end)
server:stop()
name_server:stop()
assert(measured, problem)

show_headings("CPU, of its peer's")
for _, workload in ipairs(workloads) do
  show_ratios(workload)
end

for _, figure in ipairs({ { "rate", "Operations per second" }, { "peak", "Peak MiB" } }) do
  show_headings(figure[2])
  for _, workload in ipairs(workloads) do
    show_row(workload, figure[1])
  end
end
