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

function bulks.repartition(gateway, how)
  gateway:call("repartition", fixtures.merge({ database = "db", container = "items" }, how))
end

return bulks
