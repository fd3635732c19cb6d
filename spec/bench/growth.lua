-- How `versions` and `prune` grow, against the specs' gateway. Memory is all that Lua allocates
-- during the call, with the collector stopped. Each figure is the median of five.
local fixtures = require("spec.support.fixtures")
local Gateway = require("spec.support.gateway")
local report = require("spec.bench.report")

local gateway, stream = Gateway.start(), fixtures.stream()

local function measure(figures, fn)
  collectgarbage()
  collectgarbage("stop")
  local kib, cpu = collectgarbage("count"), os.clock()
  assert(fn())
  table.insert(figures.cpu, (os.clock() - cpu) * 1000)
  table.insert(figures.kib, collectgarbage("count") - kib)
  collectgarbage("restart")
  figures.requests = #gateway:requests()
end

report.headings({ "Call", "Snapshots", "Requests", "Client CPU, ms", "Allocated KiB" })
for _, count in ipairs({ 1000, 10000 }) do
  local figures = { versions = { cpu = {}, kib = {} }, prune = { cpu = {}, kib = {} } }
  for _ = 1, 5 do
    gateway:reset()
    local store = fixtures.store_of(fixtures.cosmos_host(gateway.connection_string))
    for version = 1, count do
      gateway:put(
        "mississippi",
        "snapshots",
        { id = tostring(version), snapshotPartitionKey = tostring(stream) }
      )
    end
    gateway:requests()
    measure(figures.versions, function()
      return #store:versions(stream) == count
    end)
    measure(figures.prune, function()
      return store:prune(stream, {}) == count - 1
    end)
  end
  for _, call in ipairs({ "versions", "prune" }) do
    local of = figures[call]
    report.row({
      "`" .. call .. "`",
      count,
      of.requests,
      ("%.1f"):format(report.percentile(of.cpu, 0.5)),
      ("%.0f"):format(report.percentile(of.kib, 0.5)),
    })
  end
end
gateway:stop()
