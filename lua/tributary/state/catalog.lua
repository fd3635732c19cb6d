-- The typed state of one host on its store. Callers of one type share its queues and leases.
--
-- The code for games is required where it is first needed, so that a host that only keeps snapshots
-- never loads it.
local Call = require("tributary.driver.call")
local new_snapshots = require("tributary.state.snapshots")
local StateType = require("tributary.record.state_type")

---@class tributary.Catalog
---@field store tributary.Store
---@field registry tributary.TypeRegistry
---@field private logger tributary.Logger
---@field private opened table<string, any>
---@field private host_leases tributary.HostLeases?
---@field private is_closed boolean?
local Catalog = {}
Catalog.__index = Catalog

---@param registry tributary.TypeRegistry
---@param store tributary.Store
---@param logger tributary.Logger
---@return tributary.Catalog
function Catalog.new(registry, store, logger)
  return setmetatable({ registry = registry, store = store, logger = logger, opened = {} }, Catalog)
end

---@return tributary.HostLeases
function Catalog:leases()
  if not self.host_leases then
    self.host_leases = require("tributary.lease.host_leases").new(self.store, self.logger)
    if self.is_closed then -- `host:stop` is still under way, and no lease may begin
      self.host_leases:close(Call.begin())
    end
  end
  return self.host_leases
end

---@param definition tributary.SnapshotType
---@return any typed its tributary.Snapshots or tributary.States
function Catalog:open(definition)
  local name = definition.name
  if not self.opened[name] then
    local state_type = StateType.new(definition, self.store, self.logger)
    self.opened[name] = definition.history and new_snapshots(state_type)
      or require("tributary.state.states")(state_type, self:leases())
  end
  return self.opened[name]
end

---@param call tributary.Call
---@param entity_id string
---@param spared string[] names of types
---@return integer? removed, tributary.Failure? failure
function Catalog:erase(call, entity_id, spared)
  return require("tributary.state.erase")(call, self, entity_id, spared)
end

---@param call tributary.Call
---@return tributary.Failure?
function Catalog:prepare_to_close(call)
  return self.host_leases and self.host_leases:prepare_to_close(call)
end

---@param call tributary.Call
---@return tributary.Failure?
function Catalog:close(call)
  self.is_closed = true
  return self.host_leases and self.host_leases:close(call)
end

return Catalog
