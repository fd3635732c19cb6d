-- Databases and containers. Settings: `locations` (the body of an account read), `may_not_create`,
-- `read_region` for one that takes no writes, `ranges_in_a_page`, and `plain_404` for a gateway
-- that gives no substatus for a missing container.
local Container = require("spec.support.gateway.container")
local http = require("spec.support.gateway.http")
local json = require("spec.support.gateway.json")
local users = require("spec.support.gateway.users")

local OFFER = { id = "AbCd", _rid = "AbCd" }

local Account = {}
Account.__index = Account

function Account.new(settings)
  return setmetatable({ settings = settings, databases = {}, made = 0 }, Account)
end

function Account:container(database, id)
  return (self.databases[database] or {})[id]
end

function Account:add_container(database, properties)
  self.databases[database] = self.databases[database] or {}
  self.made = self.made + 1
  properties._rid = ("d9Rz/%06d="):format(self.made)
  self.databases[database][properties.id] = Container.new(properties, self.settings)
end

function Account:create(database, body)
  if self.settings.may_not_create then
    return http.refusal(403, "The principal may not do this on the data plane.", 5300)
  elseif (database and self.databases[database] or self.databases)[body.id] then
    return http.refusal(409, "Resource with specified id already exists.")
  elseif database then
    self:add_container(database, body)
  else
    self.databases[body.id] = {}
  end
  return { status = 201, body = body }
end

function Account:answer(request)
  local segments = {}
  for segment in request.path:gmatch("[^/]+") do
    segments[#segments + 1] = http.unescape(segment)
  end
  local database, container = segments[2], self:container(segments[2], segments[4])
  if #segments == 0 then
    return { status = 200, body = self.settings.locations or { id = "gateway" } }
  elseif
    self.settings.read_region
    and request.method ~= "GET"
    and not request.headers["x-ms-documentdb-isquery"]
  then
    return http.refusal(403, "The requested operation cannot be performed at this region", 3)
  elseif request.method == "GET" and request.path == "/dbs" then
    local listed = {}
    for id in pairs(self.databases) do
      listed[#listed + 1] = { id = id }
    end
    return { status = 200, body = { Databases = listed, _count = #listed } }
  elseif segments[1] == "offers" then
    return { status = 200, body = segments[2] and OFFER or { Offers = { OFFER } } }
  elseif segments[3] == "users" then
    return users(request, segments[5], self.settings)
  elseif (database and not self.databases[database]) or (segments[4] and not container) then
    local is_owner = segments[5] and not self.settings.plain_404
    return http.refusal(404, "Resource Not Found", is_owner and 1003 or nil)
  elseif segments[5] == "pkranges" then
    return container.ranges:list(request, container.properties._rid, self.settings.ranges_in_a_page)
  elseif segments[5] then
    return container:answer(request, segments[6])
  elseif request.method == "DELETE" and database then
    (container and self.databases[database] or self.databases)[segments[#segments]] = nil
    return { status = 204 }
  elseif request.method == "POST" then
    return self:create(database, json.decode(request.body))
  end
  return { status = 200, body = container and container.properties or { id = database } }
end

return Account
