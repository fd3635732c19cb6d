-- Finishes a silo's registrations for its host. Whatever was registered then either takes effect,
-- in any order, or is refused.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local Services = require("tributary.hosting.services")
local stores = require("tributary.hosting.stores")
local tables = require("tributary.support.tables")

---@param services tributary.Services
---@param name string
---@param wrapper fun(inner: any, resolver: tributary.Resolver): any
local function wrap(services, name, wrapper)
  local inner = services:_find(name)
  if not inner then
    local text = "'%s' is decorated, but no service is registered under that name without a key"
    return failures.raise("invalid_operation", text:format(name))
  end
  services:_append({
    kind = "service",
    name = name,
    lifetime = inner.lifetime,
    inner = inner,
    factory = function(resolver, service)
      return wrapper(service, resolver)
    end,
  })
end

---@param services tributary.Services
---@param name string
local function apply_callbacks(services, name)
  wrap(services, name, function(given, resolver)
    check.argument(given, "table", ("the service '%s', which is configured,"):format(name))
    return resolver:_configure(name, setmetatable(tables.merge(given), getmetatable(given)))
  end)
end

---@param registered tributary.Services
---@return tributary.Services finished a copy
return function(registered)
  local services, configured = Services.new(registered._registrations), {}
  for _, registration in ipairs(registered._registrations) do
    local kind, name = registration.kind, registration.name
    if kind == "check" then
      registration.factory(registered)
    elseif (kind == "configure" or kind == "post_configure") and not configured[name] then
      configured[name] = true
      if not assert(services:_find(name)).configures_itself then
        apply_callbacks(services, name)
      end
    end
  end
  for _, registration in ipairs(registered._registrations) do
    if registration.kind == "decorator" then
      wrap(services, registration.name, registration.factory)
    end
  end
  stores.check_registrations(registered, services)
  return services
end
