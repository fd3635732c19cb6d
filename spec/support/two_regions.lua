-- Two gateways as the regions of one account. Each has items of its own.
local fixtures = require("spec.support.fixtures")
local tributary = require("tributary")

local Regions = {}
Regions.__index = Regions

function Regions.new(west, east)
  return setmetatable({ west = west, east = east }, Regions)
end

-- The settings of a gateway that names `writer` as the write region.
function Regions:naming(writer, properties)
  local west = { name = "West US", databaseAccountEndpoint = self.west.https }
  local east = { name = "East US", databaseAccountEndpoint = self.east.https }
  return {
    locations = fixtures.merge({
      writableLocations = { writer == self.west and west or east },
      readableLocations = { west, east },
    }, properties),
  }
end

-- A container on a client with the default patience, which the west has answered.
function Regions:open(options, properties)
  for name, gateway in pairs({ west = self.west, east = self.east }) do
    gateway:configure(self:naming(self.west, properties))
    gateway:create_container("db", "items", { paths = { "/tenant" }, version = 2 })
    gateway:put("db", "items", { id = "a", tenant = "t", region = name, count = 0 })
  end
  local client = assert(tributary.cosmos_client(self.west.connection_string, options))
  local items = client:container("db", "items")
  assert(items:read_properties())
  self.west:requests()
  return items, client
end

-- Starts `fn(number)` so many times a second, whether or not the earlier ones have ended.
function Regions.at_rate(rate, seconds, fn)
  local calls, started = {}, tributary.now()
  for number = 1, rate * seconds do
    calls[number] = function()
      tributary.sleep(math.max(started + number / rate - tributary.now(), 0))
      return fn(number)
    end
  end
  assert(tributary.all(calls, { concurrency = #calls }))
  return #calls
end

return Regions
