-- The provider, the reader and the writer. Typed state uses the provider alone, since its guarded
-- writes must meet its own reads, so a reader or writer that is something else would be passed by.
local failures = require("tributary.support.failure")

local stores = {}

local PROVIDER = "snapshot_storage_provider"
local ALIASES = { "snapshot_storage_reader", "snapshot_storage_writer" }

---@param problem string
local function refuse(problem)
  local remedy = '. To wrap the store, use services:decorate("%s", ...)'
  failures.raise("invalid_operation", problem .. remedy:format(PROVIDER))
end

---@param name string
local function refuse_bypass(name)
  refuse(("typed state and host:erase use %s, and would go round your %s"):format(PROVIDER, name))
end

---@param registered tributary.Services
---@param name string
---@return tributary.Registration? alias the last that a built-in provider added
---@return boolean hides_another
local function find_alias(registered, name)
  local alias, has_own, hides_another = nil, false, false
  for _, registration in ipairs(registered._registrations) do
    if registration.kind == "service" and registration.name == name and not registration.key then
      if registration.alias_of then
        alias, hides_another = registration, has_own
      else
        has_own = true
      end
    end
  end
  return alias, hides_another
end

---@param registered tributary.Services
---@param finished tributary.Services those, with their decorators applied
function stores.check_registrations(registered, finished)
  local registry = assert(registered:_find("snapshot_type_registry")).instance
  local has_types = registry and registry:names()[1]
  for _, name in ipairs(ALIASES) do
    local alias, hides_another = find_alias(registered, name)
    local last = finished:_find(name)
    if alias and registered:_find(name) == alias then
      if registered:_find(PROVIDER) ~= alias.alias_of then
        local text =
          "%s was replaced after %s had taken its lifetime: register yours before adding the built-in provider"
        refuse(text:format(PROVIDER, name))
      elseif hides_another and alias.alias_of.built_in then
        refuse(("your %s would be replaced by the built-in provider's"):format(name))
      end
    end
    if has_types and last and last ~= alias and (alias or last.inner) then
      refuse_bypass(name)
    end
  end
end

---The store for typed state. What your own factories make is known only once they have run.
---@param resolver tributary.Resolver
---@return tributary.Store
function stores.for_types(resolver)
  local provider = resolver:get(PROVIDER)
  local is_one_object = assert(resolver._services:_find(PROVIDER)).lifetime == "singleton"
  for _, name in ipairs(ALIASES) do
    local registration = resolver._services:_find(name)
    local can_compare = is_one_object and registration and registration.lifetime ~= "scoped"
    if can_compare and resolver:get(name) ~= provider then
      refuse_bypass(name)
    end
  end
  return provider
end

return stores
