-- Reading and writing an entity that this process does not hold.
local acquire = require("tributary.lease.acquire")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local recovery = require("tributary.record.recovery")
local StateType = require("tributary.record.state_type")

local records = {}

-- The header that belongs to each record's etag, so that a save need not read it again.
---@type table<tributary.Record, tributary.View>
local views = setmetatable({}, { __mode = "k" })

---@param record tributary.Record
---@param view tributary.View
---@return tributary.Record
function records.remember(record, view)
  local header = view.header
  local is_claimed = header and (header.lease or header.pending or header.marks or header.mail)
  local schema = view.state and { schema = view.state.schema, compatible = view.state.compatible }
  views[record] = not is_claimed and { etag = view.etag, header = header, state = schema } or nil
  return record
end

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param view tributary.View
---@return tributary.View? view one that may be written over
---@return tributary.Failure? failure
function records.clear(call, state_type, entity, view)
  while view.header do
    local header = view.header --[[@as tributary.Header]]
    local newer
    local failure = state_type:check_schema(entity.key, view.state)
    -- Either step may read again, and find a lease or a schema that was not there before.
    if not failure and header.lease then
      newer, failure = acquire.clear(call, state_type, entity, view)
    elseif not failure and header.pending then
      newer, failure = recovery.settle_state(call, entity, view)
    elseif not failure then
      break
    end
    if not newer then
      return nil, failure
    end
    view = newer
  end
  return view
end

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param session_token string?
---@return tributary.View? view, tributary.Failure? failure
function records.read_to_change(call, state_type, entity, session_token)
  local view, failure = entity:read(call, { session_token = session_token })
  if not view then
    return nil, failure
  end
  return records.clear(call, state_type, entity, view)
end

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param old tributary.View one that has been cleared
---@param state tributary.Stored
---@param operations string[]? the ids to remember
---@return tributary.View? view, tributary.Failure? failure
function records.write(call, state_type, entity, old, state, operations)
  if state_type.framed and not old.etag then
    local opened, failure = entity:open(call, true)
    if not opened then
      return nil, failure
    elseif opened.state or opened.header.lease or opened.header.pending then
      return nil, failures.new("conflict", "it already exists", { reason = "exists" })
    end
    old = opened
  end
  local header = (state_type.framed or old.header)
    and headers.with(old.header, { operations = operations })
  return entity:write(
    call,
    old,
    { header = header or nil, state = StateType.replacing(state, old.state) }
  )
end

---A record without an etag can still meet a frame that has no state yet.
---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param state tributary.Stored
---@return tributary.View? view, tributary.Failure? failure
function records.create(call, state_type, entity, state)
  local old = {}
  return etag_retry.run(call, math.huge, function()
    local view, failure = records.write(call, state_type, entity, old, state)
    if not etag_retry.lost_race(failure) then
      return view, failure
    end
    local found, refusal = records.read_to_change(call, state_type, entity)
    if refusal and refusal.reason == "leased" then
      return nil, refusal
    elseif not found or found.state or not found.etag then
      if failure and failure.code == "conflict" then
        return nil, failure
      end
      return nil, failures.new("conflict", "it already exists", { reason = "exists" })
    end
    old = found
    return etag_retry.written(nil, failure)
  end)
end

---The view that has `etag`. A replica may not have it yet, but has after refusing a write.
---@param call tributary.Call
---@param entity tributary.Entity
---@param etag string
---@return tributary.View? view, tributary.Failure? failure
local function find(call, entity, etag)
  local view, failure = entity:read(call)
  if view and view.etag ~= etag and etag ~= "*" and etag ~= Entity.SUPERSEDED then
    entity:write(call, { etag = Entity.SUPERSEDED }, { header = {} })
    view, failure = entity:read(call)
  end
  if not view then
    return nil, failure
  elseif view.etag == etag or (etag == "*" and view.etag) then
    return view.header and view or { etag = etag }
  end
  return nil,
    failures.new(
      "precondition_failed",
      "the etag is stale: the snapshot has changed or was deleted"
    )
end

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param state tributary.Stored
---@param record tributary.Record
---@return tributary.View? view, tributary.Failure? failure
function records.replace(call, state_type, entity, state, record)
  local old, failure = views[record], nil ---@type tributary.View?, tributary.Failure?
  if not old or old.etag ~= record.etag then
    old, failure = find(call, entity, record.etag)
  end
  local view
  if old then
    view, failure = records.clear(call, state_type, entity, old)
  end
  if old and view and old.header and (view.state or {}).bytes ~= (old.state or {}).bytes then
    return nil,
      failures.new("precondition_failed", "the etag is stale: a transaction changed the state")
  elseif view then
    view, failure = records.write(call, state_type, entity, view, state)
  end

  if state_type.definition.leases and etag_retry.lost_race(failure) then
    local found = entity:read(call)
    if found and found.header and found.header.lease then
      return nil, acquire.refusal(entity)
    end
  end
  return view, failure
end

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@return integer? removed, tributary.Failure? failure
function records.delete(call, state_type, entity)
  local removed = 0
  return etag_retry.run(call, math.huge, function()
    local view, failure = entity:read(call)
    if failure and (failure.code == "corrupt" or failure.reason == "newer_format") then
      return entity:delete(call)
    elseif view and not view.etag and not state_type.framed then
      return entity:delete(call) -- a replica may only be behind
    elseif view and not view.etag then
      view, failure = entity:open(call, true)
    end
    if view then
      view, failure = recovery.settle_all(call, entity, view)
    end
    if not view then
      return nil, failure
    end
    local count, refusal = entity:delete(call, view.etag)
    removed = view.state and count ~= 0 and 1 or removed
    if refusal and refusal.code == "outcome_unknown" and refusal.reason == "not_found" then
      return removed
    end
    return etag_retry.written(count and removed, refusal)
  end)
end

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param backup tributary.View
---@return tributary.View? view, tributary.Failure? failure
function records.restore(call, state_type, entity, backup)
  return etag_retry.run(call, math.huge, function()
    local old, failure = (state_type.framed and entity.open or entity.read)(entity, call)
    if old then
      failure = state_type:check_schema(entity.key, old.state)
    end
    if old and not failure then
      old, failure = recovery.settle_all(call, entity, old)
    end
    if not old or failure then
      return nil, failure
    end
    local header = (state_type.framed or old.header or backup.state.encoding ~= core.frame.PLAIN)
      and headers.with(old.header, { lease = false, epoch = false })
    return etag_retry.written(
      entity:write(call, old, { header = header or nil, state = backup.state })
    )
  end)
end

return records
