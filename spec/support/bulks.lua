-- Entries for a bulk on fixtures.container, and a short form of its result.
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local batch, patch = tributary.batch, tributary.patch

local bulks = {}

function bulks.list(count, make)
  local entries = {}
  for number = 1, count do
    entries[number] = make(tostring(number), "t" .. number)
  end
  return entries
end

function bulks.create(id, tenant)
  return { tenant, batch.create({ id = id, tenant = tenant, n = 0 }) }
end

function bulks.increment(id, tenant)
  return { tenant, batch.patch(id, { patch.increment("/n", 1) }) }
end

function bulks.summary(result, message)
  local found = { assert(result, message).succeeded }
  for _, failure in ipairs(result.failures) do
    found[#found + 1] = failure.position .. " " .. failure.code
  end
  return found
end

--- For each request on items since the last look: how many operations it had, or "alone".
function bulks.sent(gateway)
  local sizes = {}
  for _, request in ipairs(gateway:requests()) do
    if request.path:find("/docs") then
      sizes[#sizes + 1] = not request.headers["x-ms-documentdb-partitionkeyrangeid"] and "alone"
        or request.body and #tributary.json.decode(request.body)
        or "large"
    end
  end
  return sizes
end

function bulks.repartition(gateway, how)
  gateway:call("repartition", fixtures.merge({ database = "db", container = "items" }, how))
end

return bulks
