-- The registrations from which a host's services are made. They form one list, in order, so that a
-- composition can work on a copy and be dropped if it fails.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---@alias tributary.Factory fun(resolver: tributary.Resolver): any

---@class tributary.Registration
---@field kind "service"|"hosted"|"configure"|"post_configure"|"decorator"|"check"
---@field name string
---@field key string?
---@field lifetime "singleton"|"scoped"|"transient"|nil
---@field factory function?
---@field instance any one that the host supplied, and that stays its own
---@field alias_of tributary.Registration? the registration whose lifetime this one took
---@field inner tributary.Registration? the one whose service this one's factory is also given, to wrap
---@field built_in boolean? the library made it, as a default or as part of a provider
---@field configures_itself boolean? its factory runs the `configure` callbacks of its name

---@class tributary.Services
---@field _registrations tributary.Registration[]
---@field _locked string? why nothing may be registered now
local Services = { __name = "tributary.services" }
Services.__index = Services

---@param registrations? tributary.Registration[] to start from a copy of
---@return tributary.Services
local function new(registrations)
  return setmetatable({ _registrations = tables.merge(registrations) }, Services)
end

---@param registration tributary.Registration
---@return tributary.Services
function Services:_append(registration)
  check.argument(registration.name, "string", "name")
  if self._locked then
    failures.raise("invalid_operation", self._locked)
  end
  table.insert(self._registrations, registration)
  return self
end

---@param lifetime string
---@param name string
---@param key string?
---@param source any a factory, or for a singleton an instance
---@return tributary.Services
function Services:_add(lifetime, name, key, source)
  local registration = { kind = "service", name = name, key = key, lifetime = lifetime }
  if lifetime == "singleton" and source ~= nil and type(source) ~= "function" then
    registration.instance = source
  else
    check.argument(source, "function", "factory")
    registration.factory = source
  end
  return self:_append(registration)
end

---The registration that resolves: the last one.
---@param name string
---@param key string?
---@return tributary.Registration?
function Services:_find(name, key)
  for position = #self._registrations, 1, -1 do
    local registration = self._registrations[position]
    if registration.kind == "service" and registration.name == name and registration.key == key then
      return registration
    end
  end
end

---@param lifetime string
---@return fun(self: tributary.Services, name: string, factory: tributary.Factory|any): tributary.Services
local function adder(lifetime)
  return function(self, name, source)
    return self:_add(lifetime, name, nil, source)
  end
end

---@param lifetime string
---@return fun(self: tributary.Services, name: string, key: string, factory: tributary.Factory|any): tributary.Services
local function keyed_adder(lifetime)
  return function(self, name, key, source)
    check.argument(key, "string", "key")
    return self:_add(lifetime, name, key, source)
  end
end

Services.add_singleton = adder("singleton")
Services.add_scoped = adder("scoped")
Services.add_transient = adder("transient")
Services.add_keyed_singleton = keyed_adder("singleton")
Services.add_keyed_scoped = keyed_adder("scoped")
Services.add_keyed_transient = keyed_adder("transient")

---@param name string
---@param source tributary.Factory|any
---@return tributary.Services
function Services:try_add_singleton(name, source)
  return self:_find(name) and self or self:add_singleton(name, source)
end

---The service has `start(self, options)`, and may have `stop(self)`.
---@param factory tributary.Factory
---@return tributary.Services
function Services:add_hosted_service(factory)
  check.argument(factory, "function", "factory")
  return self:_append({
    kind = "hosted",
    name = "a hosted service",
    lifetime = "singleton",
    factory = factory,
  })
end

---Has the service `name` resolve as what `decorator` makes of it, with the same lifetime. It applies
---to the last registration, whenever that is made.
---@param name string
---@param decorator fun(inner: any, services: tributary.Resolver): any
---@return tributary.Services
function Services:decorate(name, decorator)
  check.argument(decorator, "function", "decorator")
  return self:_append({ kind = "decorator", name = name, factory = decorator })
end

---@param name string
---@param key string?
---@param factory tributary.Factory
---@return tributary.Registration
function Services:_add_built_in(name, key, factory)
  local registration = self:_add("singleton", name, key, factory):_find(name, key)
  ---@cast registration -nil
  registration.built_in = true
  return registration
end

---`build` calls `fn`, which raises if the finished registrations do not fit together.
---@param fn fun(services: tributary.Services)
function Services:_add_check(fn)
  self:_append({ kind = "check", name = "a check", factory = fn })
end

---Adds services that resolve `target`, with the lifetime that it has now.
---@param target string
---@param ... string
function Services:_add_aliases(target, ...)
  local aliased = assert(self:_find(target))
  local function resolve(resolver)
    return resolver:get(target)
  end
  for _, name in ipairs({ ... }) do
    self:_append({
      kind = "service",
      name = name,
      lifetime = aliased.lifetime,
      factory = resolve,
      alias_of = aliased,
    })
  end
end

---@param kind "configure"|"post_configure"
---@param name string
---@param fn fun(options: table)
---@return tributary.Services
function Services:_add_options_step(kind, name, fn)
  check.argument(fn, "function", "fn")
  return self:_append({ kind = kind, name = name, factory = fn }):try_add_singleton(name, {})
end

---`fn` fills in the table that resolves as the service `name`: a copy, if one is registered.
---@param name string
---@param fn fun(options: table)
---@return tributary.Services
function Services:configure(name, fn)
  return self:_add_options_step("configure", name, fn)
end

---Like `configure`, but after all of those.
---@param name string
---@param fn fun(options: table)
---@return tributary.Services
function Services:post_configure(name, fn)
  return self:_add_options_step("post_configure", name, fn)
end

---@param name string
function Services:_discard_configure(name)
  for position = #self._registrations, 1, -1 do
    local registration = self._registrations[position]
    if registration.kind == "configure" and registration.name == name then
      table.remove(self._registrations, position)
    end
  end
end

return { new = new }
