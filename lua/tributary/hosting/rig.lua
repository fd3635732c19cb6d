-- For testing a game: plays faults on a host that was opened on "sqlite::memory:", and gives more
-- servers on the same memory.
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local providers = require("tributary.hosting.providers.common")
local Silo = require("tributary.hosting.silo")
local wrap = require("tributary.store.wrapper")

---@class tributary.Rig
---@field package _host tributary.Host
---@field package _memory tributary.Repository
---@field package _is_out boolean?
---@field package _replies_to_lose integer
local Rig = { __name = "tributary.rig" }
Rig.__index = Rig

---@param host tributary.Host
---@param memory tributary.Repository
---@return tributary.Rig
local function attach(host, memory)
  local rig = setmetatable({ _host = host, _memory = memory, _replies_to_lose = 0 }, Rig)
  local store = host.services:_get_undecorated("snapshot_storage_provider")
  store._rig, store._repository =
    rig, wrap(memory, function(effect, proceed)
      if rig._is_out then
        return failures.fail("unavailable", "the rig is playing an outage", { reason = "connection" })
      elseif effect == "writes" and rig._replies_to_lose > 0 then
        rig._replies_to_lose = rig._replies_to_lose - 1
        proceed()
        return failures.fail("outcome_unknown", "the rig has lost the reply", { reason = "unavailable" })
      end
      return proceed()
    end)
  return rig
end

---While it lasts, every call of this host to its store is `unavailable`.
---@param lasts boolean
function Rig:outage(lasts)
  check.argument(lasts, "boolean", "lasts")
  self._is_out = lasts
end

---This host's next writes are carried out, and answered with `outcome_unknown`.
---@param count? integer the default is 1
function Rig:lose_reply(count)
  check.optional(count, "count", "count")
  self._replies_to_lose = count or 1
end

---Another started host on the same memory, with leases and faults of its own.
---@param options? { types?: tributary.SnapshotType[] } by default, those of this host
---@return tributary.Host
function Rig:second_server(options)
  local types = check.options(options, { types = "table" }).types
  local services, memory, silo = self._host.services, self._memory, Silo.new()
  local registry = services:get("snapshot_type_registry")
  silo.services:add_singleton("logger", services:get("logger"))
  local host = silo
    :use_mississippi(function(runtime)
      runtime:configure_silo(function(staged)
        staged.services:add_singleton(providers.SQLITE_REPOSITORY, memory)
        providers.register(staged.services, providers.SQLITE_REPOSITORY)
      end)
      for position, name in ipairs(types or registry:names()) do
        runtime:add_snapshot_type(types and types[position] or registry:get(name))
      end
    end)
    :build()
  assert(host:start())
  attach(host, memory)
  return host
end

---@param host tributary.Host
---@return tributary.Rig
return function(host)
  check.argument(host, "tributary.host", "host")
  local store = host.services:_get_undecorated("snapshot_storage_provider")
  if not store._rig and not (store._repository or {}).in_memory then
    failures.raise("invalid_operation", 'a rig needs a host that was opened on "sqlite::memory:"')
  end
  return store._rig or attach(host, store._repository:share())
end
