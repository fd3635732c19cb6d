-- Two bursts against the specs' gateway, over TLS: 64 new connections in a loop with a 2 ms budget,
-- beside the same without one; and 2,000 writes at once against 20 for each 100 ms.
local Gateway = require("spec.support.gateway")
local report = require("spec.bench.report")
local Scheduler = require("tributary.driver.scheduler")
local shell = require("spec.support.shell")
local tributary = require("tributary")

local ROUNDS, CONNECTIONS, WRITES = 20, 64, 2000

local gateway = Gateway.start()
gateway:create_container("db", "items", { paths = { "/tenant" }, version = 2 })

-- As large as a system's bundle, which is what takes time to parse.
local bundle = shell.file(
  shell.read("/etc/ssl/certs/ca-certificates.crt") .. shell.read(os.getenv("SSL_CERT_FILE"))
)

-- The two kinds of piece in which libcurl works on a handshake.
local longest_piece
for _, kind in ipairs({ "start_transfer", "serve_socket" }) do
  local piece = Scheduler[kind]
  Scheduler[kind] = function(scheduler)
    local started = os.clock()
    local worked = piece(scheduler)
    longest_piece = math.max(longest_piece or 0, (os.clock() - started) * 1000)
    return worked
  end
end

report.headings({ "Budget", "CPU ms of", "Median", "99th percentile", "Longest" })
for _, budget in ipairs({ 0.002, math.huge }) do
  local steps, pieces = {}, {}
  for _ = 1, ROUNDS do
    local client = tributary.cosmos_client(gateway.connection_string, { ca_file = bundle })
    local loop = tributary.loop()
    gateway:script({ delay = 0.3, times = CONNECTIONS })
    for _ = 1, CONNECTIONS do
      loop:spawn(client.read_account, client)
    end
    repeat
      tributary.sleep(1 / 60)
      longest_piece = 0
      local started = os.clock()
      local unfinished = loop:step(0, { budget = budget })
      steps[#steps + 1] = (os.clock() - started) * 1000
      pieces[#steps] = longest_piece
    until unfinished == 0
    loop:close()
  end
  report.row({ budget < 1 and "2 ms" or "none", "a step", report.spread(steps) })
  report.row({ "", "its longest piece", report.spread(pieces) })
end

report.headings({ "Writes", "Failed", "Requests", "Seconds" })
gateway:configure({ budget = { requests = 20, seconds = 0.1 } })
local client, loop = tributary.cosmos_client(gateway.connection_string), tributary.loop()
local items, started = client:container("db", "items"), tributary.now()
for number = 1, WRITES do
  loop:spawn(items.upsert_item, items, { id = "a", tenant = number }, number)
end
assert(loop:run())
local stats = client:stats()
report.row({ WRITES, stats.failures, stats.requests, ("%.1f"):format(tributary.now() - started) })
gateway:stop()
