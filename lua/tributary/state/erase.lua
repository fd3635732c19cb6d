-- Removes an entity from every type of a host.
local change = require("tributary.change")
local check = require("tributary.support.check")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")

---The streams that an entity has had under any reducers hash, as far as the provider can list them.
---@param call tributary.Call
---@param catalog tributary.Catalog
---@param own tributary.StreamKey
---@return tributary.StreamKey[]? streams, tributary.Failure? failure
local function streams_like(call, catalog, own)
  if not catalog.store.streams then
    return { own }
  end
  local filter = {
    brook_name = own.brook_name,
    snapshot_storage_name = own.snapshot_storage_name,
    entity_id = own.entity_id,
  }
  return failures.outcome(catalog.store:streams(filter, call:renew():inner_options()):all())
end

---@param call tributary.Call
---@param catalog tributary.Catalog
---@param name string
---@param entity_id string
---@return integer? removed, tributary.Failure? failure
local function erase_from(call, catalog, name, entity_id)
  local definition = catalog.registry:get(name) --[[@as tributary.SnapshotType]]
  local typed, history = catalog:open(definition), definition.history
  local own, failure = typed._type:stream(entity_id)
  local removed, streams = 0, nil
  if own and not history then
    removed, failure = failures.outcome(typed:delete(entity_id, call:renew():inner_options()))
  end
  if not failure then
    streams, failure = streams_like(call, catalog, own)
  end
  for _, stream in ipairs(streams or {}) do
    -- `delete` has removed the type's own stream. Anything there now is a new state, and stays.
    if not failure and (history or stream ~= own) then
      local count
      count, failure = change.erase(call, catalog.store, stream)
      removed = removed + (count or 0)
    end
  end
  if failure then
    return nil, failure
  end
  return removed
end

---@param call tributary.Call
---@param catalog tributary.Catalog
---@param entity_id string
---@param spared string[] names of types
---@return integer? removed, tributary.Failure? failure
return function(call, catalog, entity_id, spared)
  local removed = 0
  for _, name in ipairs(spared) do
    if not catalog.registry:get(name) then -- a typing mistake would spare nothing
      check.unknown_name(name, tables.set_of(catalog.registry:names()), "type")
    end
  end
  for _, name in ipairs(tables.without(catalog.registry:names(), spared)) do
    local count, failure = erase_from(call, catalog, name, entity_id)
    if failure then
      failure.removed = removed
      return nil, failure
    end
    removed = removed + count
  end
  return removed
end
