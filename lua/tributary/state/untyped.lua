-- A state for one who does not have its type, such as an operator. It is never decoded or migrated.
local Backups = require("tributary.record.backups")
local Call = require("tributary.driver.call")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local records = require("tributary.state.records")
local recovery = require("tributary.record.recovery")
local StateType = require("tributary.record.state_type")

local untyped = {}

---The serialized state as a load would see it, or nil if the record has none.
---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param options tributary.CallOptions
---@return string? bytes, string? message, tributary.Failure? failure
function untyped.state(store, key, options)
  local view, failure = recovery.read_committed(Call.begin(options), Entity.new(store, key), {})
  if not view or not view.state then
    return failures.result(nil, failure)
  end
  return failures.result(StateType.expand(key, view.state))
end

---@param store tributary.Store
---@param envelope tributary.Envelope
---@return tributary.Header? header empty for a bare payload
---@return string? message, tributary.Failure? failure
function untyped.header(store, envelope)
  local view, failure = Entity.new(store, envelope.key):view_of(envelope)
  return failures.result(view and (view.header or {}), failure)
end

---@param store tributary.Store
---@param stream tributary.StreamKey
---@param options tributary.CallOptions
---@return integer[]? times, string? message, tributary.Failure? failure
function untyped.backups(store, stream, options)
  return failures.result(Backups.list(Call.begin(options), Entity.new(store, stream:at(0))))
end

---@param store tributary.Store
---@param stream tributary.StreamKey
---@param time integer
---@param options tributary.CallOptions
---@return tributary.View? view, string? message, tributary.Failure? failure
function untyped.restore(store, stream, time, options)
  local call, key = Call.begin(options), stream:at(0)
  local backup, failure = Backups.read(call, Entity.new(store, key), time)
  local current
  if backup then
    current, failure = failures.outcome(store:read(key, call:inner_options()))
  end
  if not backup or failure then
    return failures.pass(failure)
  end
  local entity = Entity.new(store, key, current and current.data_content_type or "application/json")
  local is_plain = backup.state.schema == 1 and backup.state.encoding == core.frame.PLAIN
  return failures.result(records.restore(call, StateType.any(store, not is_plain), entity, backup))
end

---Removes a stream. If it is a state, its trades are settled first.
---@param store tributary.Store
---@param stream tributary.StreamKey
---@param options tributary.CallOptions|table as for `delete_all`
---@return integer? removed, string? message, tributary.Failure? failure
function untyped.erase(store, stream, options)
  local call = Call.begin({ timeout = options.timeout })
  local states, failure =
    records.delete(call, StateType.any(store, false), Entity.new(store, stream:at(0)))
  local versions
  if states then
    versions, failure = failures.outcome(store:delete_all(stream, options))
  end
  if not versions then
    return failures.pass(failure)
  end
  return states + versions
end

return untyped
