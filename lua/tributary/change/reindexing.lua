-- Brings a record's index values up to date. It changes no state, so like a message it may be written
-- while a server holds the entity.
local etag_retry = require("tributary.driver.etag_retry")
local notices = require("tributary.record.notices")
local tables = require("tributary.support.tables")

---@param state_type tributary.StateType
---@param key tributary.SnapshotKey
---@param stored tributary.Stored?
---@return tributary.Stored? stored the same one, if it is up to date
---@return tributary.Failure? failure
local function refreshed(state_type, key, stored)
  if not stored then
    return nil
  end
  local state, failure = state_type:decode(key, stored)
  if failure then
    return nil, failure
  end
  local fresh = state_type:reindexed(stored, state)
  return tables.equal(fresh.indexed, stored.indexed) and stored or fresh
end

---A record can have its values while the provider lacks them, if an earlier release has copied it.
---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param is_found boolean the provider has values for it
---@return boolean? was_written, tributary.Failure? failure
return function(call, state_type, entity, is_found)
  return etag_retry.run(call, math.huge, function()
    local old, failure = entity:read(call)
    local state, pending
    if old then
      state, failure = refreshed(state_type, entity.key, old.state)
    end
    if old and not failure then
      pending, failure = refreshed(state_type, entity.key, old.pending)
    end
    if failure or not old then
      return nil, failure
    end
    local is_missing = state and state.indexed and not is_found
    if state == old.state and pending == old.pending and not is_missing then
      return false
    end
    local new, refusal =
      entity:write(call, old, { header = old.header or {}, state = state, pending = pending })
    notices.leave_after(call, entity, new)
    return etag_retry.written(true, refusal)
  end)
end
