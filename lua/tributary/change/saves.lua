-- The saves and updates of a program that has the type, and does not hold the entity.
local acquire = require("tributary.lease.acquire")
local Entity = require("tributary.record.entity")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local recovery = require("tributary.record.recovery")
local StateType = require("tributary.record.state_type")
local tables = require("tributary.support.tables")

local saves = {}

-- The header that belongs to each record's etag, so that a save need not read it again.
---@type table<tributary.Record, tributary.View>
local views = setmetatable({}, { __mode = "k" })

---@param record tributary.Record
---@param view tributary.View
---@return tributary.Record
function saves.remember(record, view)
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
function saves.clear(call, state_type, entity, view)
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
function saves.read_to_change(call, state_type, entity, session_token)
  local view, failure = entity:read(call, { session_token = session_token })
  if not view then
    return nil, failure
  end
  return saves.clear(call, state_type, entity, view)
end

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param old tributary.View one that has been cleared
---@param state tributary.Stored
---@param operations string[]? the ids to remember
---@return tributary.View? view, tributary.Failure? failure
function saves.write(call, state_type, entity, old, state, operations)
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
function saves.create(call, state_type, entity, state)
  local old = {}
  return etag_retry.run(call, math.huge, function()
    local view, failure = saves.write(call, state_type, entity, old, state)
    if not etag_retry.lost_race(failure) then
      return view, failure
    end
    local found, refusal = saves.read_to_change(call, state_type, entity)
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

---Reads a record that should have `etag`. A replica may not have it yet, but has after refusing a write.
---@param call tributary.Call
---@param entity tributary.Entity
---@param etag string
---@return tributary.View? view, tributary.Failure? failure
function saves.read_expecting(call, entity, etag)
  local view, failure = entity:read(call)
  local is_expected = view and (view.etag == etag or (etag == "*" and view.etag ~= nil))
  if view and not is_expected and etag ~= Entity.SUPERSEDED then
    entity:write(call, { etag = Entity.SUPERSEDED }, { header = {} })
    view, failure = entity:read(call)
  end
  return view or nil, failure
end

---@return tributary.Failure
function saves.stale_etag()
  return failures.new(
    "precondition_failed",
    "the etag is stale: the snapshot has changed or was deleted"
  )
end

---As `read_to_change`, if the state still has `etag`, or the record remembers that operation.
---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param etag string "*" for any state
---@param operation_id string?
---@return tributary.View? view, tributary.Failure? failure
function saves.read_matching(call, state_type, entity, etag, operation_id)
  local found, failure = saves.read_expecting(call, entity, etag)
  local view
  if found then
    view, failure = saves.clear(call, state_type, entity, found)
  end
  if not found or not view then
    return nil, failure
  end
  local matches = etag == "*" and view.state
    or found.etag == etag and (view.state or {}).bytes == (found.state or {}).bytes
  if matches or operation_id and tables.find((view.header or {}).operations, operation_id) then
    return view
  end
  return nil, saves.stale_etag()
end

---@param call tributary.Call
---@param entity tributary.Entity
---@param etag string
---@return tributary.View? view the one that has `etag`
---@return tributary.Failure? failure
local function find(call, entity, etag)
  local view, failure = saves.read_expecting(call, entity, etag)
  if not view then
    return nil, failure
  elseif view.etag == etag or (etag == "*" and view.etag) then
    return view.header and view or { etag = etag }
  end
  return nil, saves.stale_etag()
end

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param state tributary.Stored
---@param record tributary.Record
---@return tributary.View? view, tributary.Failure? failure
function saves.replace(call, state_type, entity, state, record)
  local old, failure = views[record], nil ---@type tributary.View?, tributary.Failure?
  if not old or old.etag ~= record.etag then
    old, failure = find(call, entity, record.etag)
  end
  local view
  if old then
    view, failure = saves.clear(call, state_type, entity, old)
  end
  if old and view and old.header and (view.state or {}).bytes ~= (old.state or {}).bytes then
    return nil,
      failures.new("precondition_failed", "the etag is stale: a transaction changed the state")
  elseif view then
    view, failure = saves.write(call, state_type, entity, view, state)
  end

  if state_type.definition.leases and etag_retry.lost_race(failure) then
    local found = entity:read(call)
    local claim = found and found.header and found.header.lease
    if claim and not claim.brief then
      return nil, acquire.refusal(entity)
    end
  end
  return view, failure
end

return saves
