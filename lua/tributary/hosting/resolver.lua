-- Makes services from their registrations, and releases what it made. A host has the root; each
-- scope is another resolver under it.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")

---@class tributary.Resolver
---@field private services tributary.Services
---@field private root tributary.Resolver
---@field private instances table<tributary.Registration, any>
---@field private owned table[] what it made and has to close, oldest first
---@field private claimed table<any, true> shared by all: each instance that has an owner
---@field private making table<any, tributary.Registration[]> shared by all: each thread's open factories
---@field private closed boolean?
local Resolver = { __name = "tributary.resolver" }
Resolver.__index = Resolver

local WEAK_KEYS = { __mode = "k" }

---@param services tributary.Services
---@return tributary.Resolver
function Resolver.new(services)
  local root = setmetatable({
    services = services,
    instances = {},
    owned = {},
    claimed = setmetatable({}, WEAK_KEYS),
    making = setmetatable({}, WEAK_KEYS),
  }, Resolver)
  root.root = root
  for _, registration in ipairs(services.registrations) do
    if type(registration.instance) == "table" then
      root.claimed[registration.instance] = true
    end
  end
  return root
end

---@return tributary.Resolver
function Resolver:create_scope()
  return setmetatable({
    services = self.services,
    root = self.root,
    instances = {},
    owned = {},
    claimed = self.claimed,
    making = self.making,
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
      ("services depend on each other: %s -> %s"):format(
        table.concat(names, " -> "),
        registration.name
      )
    )
  end
end

---A factory may yield, so each thread has its own trail.
---@private
---@param registration tributary.Registration
---@return any
function Resolver:make(registration)
  local thread = coroutine.running() or self.root
  local open = self.making[thread] or {}
  self.making[thread] = open
  refuse_cycle(open, registration)
  open[#open + 1] = registration
  local returned, instance, message, failure = pcall(registration.factory, self)
  open[#open] = nil
  if not returned then
    error(instance, 0)
  elseif instance == nil then
    failures.throw(
      select(
        3,
        failures.adopt(
          "invalid_operation",
          message
            or ("the factory of %s returned nothing"):format(
              describe(registration.name, registration.key)
            ),
          failure
        )
      )
    )
  end
  if
    type(instance) == "table"
    and not self.claimed[instance]
    and type(instance.close) == "function"
  then
    self.claimed[instance], self.owned[#self.owned + 1] = true, instance
  end
  return instance
end

---@param registration tributary.Registration
---@return any
function Resolver:resolve(registration)
  if self.closed then
    failures.raise("invalid_operation", "the scope is closed")
  elseif not registration.factory then
    return registration.instance
  elseif registration.lifetime == "transient" then
    return self:make(registration)
  elseif registration.lifetime == "scoped" and self == self.root then
    failures.raise(
      "invalid_operation",
      describe(registration.name, registration.key)
        .. " is scoped: ask a scope for it, from create_scope()"
    )
  end
  local keeper = registration.lifetime == "scoped" and self or self.root
  if keeper.instances[registration] == nil then
    local instance = keeper:make(registration)
    -- Another task may have finished first, while the factory was waiting.
    if keeper.instances[registration] == nil then
      keeper.instances[registration] = instance
    end
  end
  return keeper.instances[registration]
end

---@private
---@param name string
---@param key string?
---@return any
function Resolver:lookup(name, key)
  check.argument(name, "string", "name")
  return self:resolve(
    self.services:find(name, key)
      or failures.raise("invalid_operation", "no service is registered as " .. describe(name, key)) --[[@as tributary.Registration]]
  )
end

---@param name string
---@return any
function Resolver:get(name)
  return self:lookup(name, nil)
end

---@param name string
---@param key string
---@return any
function Resolver:get_keyed(name, key)
  check.argument(key, "string", "key")
  return self:lookup(name, key)
end

---Makes nothing.
---@param name string
---@param key? string
---@return boolean
function Resolver:has(name, key)
  check.argument(name, "string", "name")
  check.optional(key, "string", "key")
  return self.services:find(name, key) ~= nil
end

---A fresh table, after every `configure` and then every `post_configure` of that name.
---@param name string
---@return table
function Resolver:build_options(name)
  local options = {}
  for _, kind in ipairs({ "configure", "post_configure" }) do
    for _, registration in ipairs(self.services.registrations) do
      if registration.kind == kind and registration.name == name then
        registration.factory(options)
      end
    end
  end
  return options
end

---Closes what this resolver made, newest first. All are closed even if one raises; the first error
---is then raised again. The root can be used afresh afterwards.
function Resolver:close()
  local owned, first_error = self.owned, nil
  self.instances, self.owned, self.closed = {}, {}, self ~= self.root
  for position = #owned, 1, -1 do
    self.claimed[owned[position]] = nil
    local returned, problem = pcall(owned[position].close, owned[position])
    first_error = first_error or (not returned and { problem })
  end
  if first_error then
    error(first_error[1], 0)
  end
end

Resolver.__close = Resolver.close

return Resolver
