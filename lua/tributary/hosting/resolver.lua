-- Makes services from their registrations, and releases what it made. A host has the root; each
-- scope is another resolver under it.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")

---@class tributary.Resolver
---@field _services tributary.Services
---@field _root tributary.Resolver
---@field _instances table<tributary.Registration, any>
---@field _owned table[] what it made and has to close, oldest first
---@field _claimed table<any, true> shared by all: each instance that has an owner
---@field _making table<any, tributary.Registration[]> shared by all: each thread's open factories
---@field _followers table<tributary.Follower, true> the root's: those that stop with its host
---@field _closed boolean?
local Resolver = { __name = "tributary.resolver" }
Resolver.__index = Resolver

local WEAK_KEYS = { __mode = "k" }

---@param services tributary.Services
---@return tributary.Resolver
local function new(services)
  local root = setmetatable({
    _services = services,
    _instances = {},
    _owned = {},
    _followers = {},
    _claimed = setmetatable({}, WEAK_KEYS),
    _making = setmetatable({}, WEAK_KEYS),
  }, Resolver)
  root._root = root
  for _, registration in ipairs(services._registrations) do
    if type(registration.instance) == "table" then
      root._claimed[registration.instance] = true
    end
  end
  return root
end

---@return tributary.Resolver
function Resolver:create_scope()
  return setmetatable({
    _services = self._services,
    _root = self._root,
    _instances = {},
    _owned = {},
    _claimed = self._claimed,
    _making = self._making,
  }, Resolver)
end

---@param name string
---@param key string?
---@return string
local function describe(name, key)
  return key and ("'%s' with the key '%s'"):format(name, key) or ("'%s'"):format(name)
end

---@param open tributary.Registration[]
---@param registration tributary.Registration
local function refuse_cycle(open, registration)
  local names = {}
  for _, outer in ipairs(open) do
    names[#names + 1] = (names[1] or outer == registration) and outer.name or nil
  end
  if names[1] then
    failures.raise(
      "invalid_operation",
      ("services depend on each other: %s -> %s. To wrap a service, use services:decorate"):format(
        table.concat(names, " -> "),
        registration.name
      )
    )
  end
end

---A factory may yield, so each thread has its own trail.
---@param registration tributary.Registration
---@return any
function Resolver:_make(registration)
  local thread = coroutine.running() or self._root
  local open = self._making[thread] or {}
  self._making[thread] = open
  refuse_cycle(open, registration)
  local inner = registration.inner and self:_resolve(registration.inner)
  open[#open + 1] = registration
  local returned, instance, message, failure = pcall(registration.factory, self, inner)
  open[#open] = nil
  if not returned then
    error(instance, 0)
  elseif instance == nil then
    failures.throw(
      failures.adopt(
        "invalid_operation",
        message
          or ("the factory of %s returned nothing"):format(
            describe(registration.name, registration.key)
          ),
        failure
      )
    )
  end
  local is_same_class = getmetatable(instance) ~= nil
    and getmetatable(instance) == getmetatable(inner)
    and instance ~= inner
  if
    type(instance) == "table"
    and not self._claimed[instance]
    and type(instance.close) == "function"
    -- A wrapper that only inherits `close` leaves that to the owner of what it wraps.
    and not (type(inner) == "table" and instance.close == inner.close and not is_same_class)
  then
    self._claimed[instance], self._owned[#self._owned + 1] = true, instance
  end
  return instance
end

---@param registration tributary.Registration
---@return any
function Resolver:_resolve(registration)
  if self._closed then
    failures.raise("invalid_operation", "the scope is closed")
  elseif not registration.factory then
    return registration.instance
  elseif registration.lifetime == "transient" then
    return self:_make(registration)
  elseif registration.lifetime == "scoped" and self == self._root then
    failures.raise(
      "invalid_operation",
      describe(registration.name, registration.key)
        .. " is scoped: ask a scope for it, from create_scope()"
    )
  end
  local keeper = registration.lifetime == "scoped" and self or self._root
  if keeper._instances[registration] == nil then
    local instance = keeper:_make(registration)
    -- Another task may have finished first, while the factory was waiting.
    if keeper._instances[registration] == nil then
      keeper._instances[registration] = instance
    end
  end
  return keeper._instances[registration]
end

---@param name string
---@param key string?
---@return any
function Resolver:_lookup(name, key)
  check.argument(name, "string", "name")
  return self:_resolve(
    self._services:_find(name, key)
      or failures.raise("invalid_operation", "no service is registered as " .. describe(name, key)) --[[@as tributary.Registration]]
  )
end

---@param name string
---@return any
function Resolver:get(name)
  return self:_lookup(name, nil)
end

---@param name string
---@param key string
---@return any
function Resolver:get_keyed(name, key)
  check.argument(key, "string", "key")
  return self:_lookup(name, key)
end

---Makes nothing.
---@param name string
---@param key? string
---@return boolean
function Resolver:has(name, key)
  check.argument(name, "string", "name")
  check.optional(key, "string", "key")
  return self._services:_find(name, key) ~= nil
end

---The service as it was registered, without its decorators.
---@param name string
---@return any
function Resolver:_get_undecorated(name)
  local registration = self._services:_find(name)
  while registration and registration.inner do
    registration = registration.inner
  end
  return registration and self:_resolve(registration) or self:get(name)
end

---Runs every `configure`, and then every `post_configure`, of that name on `options`.
---@param name string
---@param options table
---@return table options
function Resolver:_configure(name, options)
  for _, kind in ipairs({ "configure", "post_configure" }) do
    for _, registration in ipairs(self._services._registrations) do
      if registration.kind == kind and registration.name == name then
        registration.factory(options)
      end
    end
  end
  return options
end

---Closes what this resolver made, newest first. All are closed even if one raises; the first error
---is then raised again. The root can be used afresh afterwards.
---@return true? closed, string? message, tributary.Failure? failure the first that a service returned
function Resolver:close()
  local owned, first_error, first_failure = self._owned, nil, nil
  self._instances, self._owned, self._closed = {}, {}, self ~= self._root
  for position = #owned, 1, -1 do
    self._claimed[owned[position]] = nil
    local returned, problem, _, failure = pcall(owned[position].close, owned[position])
    first_error = first_error or (not returned and { problem })
    first_failure = first_failure or failures.is(failure) and failure or nil
  end
  if first_error then
    error(first_error[1], 0)
  end
  return failures.result(true, first_failure)
end

Resolver.__close = Resolver.close

return { new = new }
