-- The typed state of one host on its store. Callers of one type share its queues and leases.
local all = require("tributary.driver.all")
local Call = require("tributary.driver.call")
local change = require("tributary.change")
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local Listeners = require("tributary.lease.listeners")
local new_snapshots = require("tributary.state.snapshots")
local new_states = require("tributary.state.states")
local StateType = require("tributary.record.state_type")
local tables = require("tributary.support.tables")
local trades = require("tributary.lease.transaction.trades")
local transact = require("tributary.lease.transaction.transact")

---@class tributary.Catalog: tributary.LeaseOwner
---@field store tributary.Store
---@field private registry tributary.TypeRegistry
---@field private logger tributary.Logger
---@field private is_closed boolean?
---@field private listeners tributary.Listeners
---@field private opened table<string, any>
local Catalog = {}
Catalog.__index = Catalog

local RELEASES_AT_ONCE = 512

---@param registry tributary.TypeRegistry
---@param store tributary.Store
---@param logger tributary.Logger
---@return tributary.Catalog
function Catalog.new(registry, store, logger)
  return setmetatable({
    registry = registry,
    store = store,
    logger = logger,
    listeners = Listeners.new(store, logger),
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
      or new_states(state_type, self.listeners)
    if self.is_closed and not definition.history then
      self.opened[name]._leases:close(Call.begin())
    end
  end
  return self.opened[name]
end

---The streams that an entity has had under any reducers hash, as far as the provider can list them.
---@private
---@param call tributary.Call
---@param own tributary.StreamKey
---@return tributary.StreamKey[]? streams, tributary.Failure? failure
function Catalog:streams_like(call, own)
  if not self.store.streams then
    return { own }
  end
  local filter = {
    brook_name = own.brook_name,
    snapshot_storage_name = own.snapshot_storage_name,
    entity_id = own.entity_id,
  }
  return failures.outcome(self.store:streams(filter, call:renew():inner_options()):all())
end

---@private
---@param call tributary.Call
---@param name string
---@param entity_id string
---@return integer? removed, tributary.Failure? failure
function Catalog:erase_from(call, name, entity_id)
  local definition = self.registry:get(name) --[[@as tributary.SnapshotType]]
  local typed, history = self:open(definition), definition.history
  local own, failure = typed._type:stream(entity_id)
  local removed, streams = 0, nil
  if own and not history then
    removed, failure = failures.outcome(typed:delete(entity_id, call:renew():inner_options()))
  end
  if not failure then
    streams, failure = self:streams_like(call, own)
  end
  for _, stream in ipairs(streams or {}) do
    -- A state that is there again was made after the delete.
    if not failure and (history or stream ~= own) then
      local count
      count, failure = change.erase(call, self.store, stream)
      removed = removed + (count or 0)
    end
  end
  if failure then
    return nil, failure
  end
  return removed
end

---@param call tributary.Call
---@param entity_id string
---@param spared string[] names of types
---@return integer? removed, tributary.Failure? failure
function Catalog:erase(call, entity_id, spared)
  local removed = 0
  for _, name in ipairs(spared) do
    if not self.registry:get(name) then -- a typing mistake would spare nothing
      check.unknown_name(name, tables.set_of(self.registry:names()), "type")
    end
  end
  for _, name in ipairs(tables.without(self.registry:names(), spared)) do
    local count, failure = self:erase_from(call, name, entity_id)
    if failure then
      failure.removed = removed
      return nil, failure
    end
    removed = removed + count
  end
  return removed
end

---@private
---@return tributary.HeldLeases[]
function Catalog:held_leases()
  local found = {}
  for _, name in ipairs(tables.sorted_keys(self.opened)) do
    found[#found + 1] = self.opened[name]._leases
  end
  return found
end

---@param leases tributary.HeldLeases
---@return boolean
function Catalog:owns(leases)
  local own = self.opened[leases.state_type.definition.name]
  return own ~= nil and own._leases == leases
end

---@param call tributary.Call
---@param leases tributary.Lease[]
---@return tributary.Failure?
function Catalog:save_together(call, leases)
  return trades.save_together(call:as_upkeep(), self, leases)
end

---@param call tributary.Call
---@param participants (tributary.Lease|tributary.Ref)[]
---@param fn function
---@param operation_id string?
---@return boolean? committed, any refusal
function Catalog:transact(call, participants, fn, operation_id)
  return transact(call, self, participants, fn, operation_id)
end

---Raises where the leases could not be released, and waits for a callback that has spawned the caller.
---@param call tributary.Call
---@return tributary.Failure?
function Catalog:prepare_to_close(call)
  for _, leases in ipairs(self:held_leases()) do
    for _, holder in ipairs(leases:all()) do
      local failure = holder.game:await_idle(call)
      if failure then
        return failure
      end
      holder.entity:require_driver(call)
    end
  end
end

---Releases every lease, side by side, and lets no more be acquired.
---@param call tributary.Call
---@return tributary.Failure? failure the first that lost changes, or else the first
function Catalog:close(call)
  local jobs, first = {}, nil
  self.is_closed = true
  for _, leases in ipairs(self:held_leases()) do
    for _, job in ipairs(leases:close(call:as_upkeep())) do
      jobs[#jobs + 1] = job
    end
  end
  all.each(#jobs, RELEASES_AT_ONCE, function(position)
    local failure = jobs[position]()
    if failure and not (first and (first.reason == "unsaved" or failure.reason ~= "unsaved")) then
      first = failure
    end
  end)
  self.listeners:close(call)
  return first
end

return Catalog
