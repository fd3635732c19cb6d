-- The typed state of one host on its store. Callers of one type share its queues and leases.
local all = require("tributary.driver.all")
local duties = require("tributary.lease.duties")
local failures = require("tributary.support.failure")
local Keepers = require("tributary.lease.keepers")
local StateType = require("tributary.record.state_type")
local new_snapshots = require("tributary.state.snapshots")
local new_states = require("tributary.state.states")
local tables = require("tributary.support.tables")

---@class tributary.Catalog
---@field store tributary.Store
---@field keepers tributary.Keepers
---@field private registry tributary.TypeRegistry
---@field private logger tributary.Logger
---@field private opened table<string, any>
local Catalog = {}
Catalog.__index = Catalog

local RELEASES_AT_ONCE = 128

---@param registry tributary.TypeRegistry
---@param store tributary.Store
---@param logger tributary.Logger
---@return tributary.Catalog
function Catalog.new(registry, store, logger)
  return setmetatable({
    registry = registry,
    store = store,
    logger = logger,
    keepers = Keepers.new(logger),
    opened = {},
  }, Catalog)
end

---@param definition tributary.SnapshotType
---@return any typed its tributary.Snapshots or tributary.States
function Catalog:open(definition)
  local name = definition.name
  if not self.opened[name] then
    local state_type = StateType.new(definition, self.store, self.logger)
    self.opened[name] = definition.history and new_snapshots(state_type)
      or new_states(state_type, self.keepers)
  end
  return self.opened[name]
end

---The streams that an entity has had under any reducers hash, as far as the provider can list them.
---@private
---@param call tributary.Call
---@param own tributary.StreamKey
---@return tributary.StreamKey[]? streams, string? message, tributary.Failure? failure
function Catalog:streams_like(call, own)
  if not self.store.streams then
    return { own }
  end
  local filter = {
    brook_name = own.brook_name,
    snapshot_storage_name = own.snapshot_storage_name,
    entity_id = own.entity_id,
  }
  return self.store:streams(filter, call:renew():inner_options()):all()
end

---@private
---@param call tributary.Call
---@param name string
---@param entity_id string
---@return integer? removed, string? message, tributary.Failure? failure
function Catalog:erase_from(call, name, entity_id)
  local definition = self.registry:get(name) --[[@as tributary.SnapshotType]]
  local typed, history = self:open(definition), definition.history
  local own, _, failure = typed:stream(entity_id)
  local removed, streams = 0, nil
  if own and not history then
    removed, _, failure = typed:delete(entity_id, call:renew():inner_options())
  end
  if not failure then
    streams, _, failure = self:streams_like(call, own)
  end
  for _, stream in ipairs(streams or {}) do
    -- A state that is there again was made after the delete.
    if not failure and (history or stream ~= own) then
      local count
      count, _, failure =
        failures.outcome(self.store:delete_all(stream, call:renew():inner_options()))
      removed = removed + (tonumber(count) or 0)
    end
  end
  if failure then
    return failures.pass(failure)
  end
  return removed
end

---@param call tributary.Call
---@param entity_id string
---@return integer? removed, string? message, tributary.Failure? failure
function Catalog:erase(call, entity_id)
  local removed = 0
  for _, name in ipairs(self.registry:names()) do
    local count, _, failure = self:erase_from(call, name, entity_id)
    if failure then
      failure.removed = removed
      return failures.pass(failure)
    end
    removed = removed + count
  end
  return removed
end

---Releases every lease, side by side, and lets no more be acquired.
---@param call tributary.Call
---@return tributary.Failure? failure the first
function Catalog:close(call)
  local holders, first = {}, nil
  for _, name in ipairs(tables.sorted_keys(self.opened)) do
    local holdings = self.opened[name]._holdings
    for _, holder in ipairs(holdings and holdings:close() or {}) do
      holders[#holders + 1] = holder
    end
  end
  all.each(#holders, RELEASES_AT_ONCE, function(position)
    local failure = duties.release_finally(call, holders[position])
    first = first or failure
  end)
  return first
end

return Catalog
