-- The states of a type that has a history, by version.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local typed = require("tributary.state.typed")

---@class tributary.Snapshots
---@field private definition tributary.SnapshotType
---@field private store tributary.Store
local Snapshots = { __name = "tributary.snapshots" }
Snapshots.__index = Snapshots

local SAVE_OPTIONS = Call.options({ overwrite = "boolean" })
local LOAD_OPTIONS = Call.options({ at_most = "number", session_token = "string" })

---@param definition tributary.SnapshotType
---@param store tributary.Store
---@return tributary.Snapshots
function Snapshots.new(definition, store)
  return setmetatable({ definition = definition, store = store }, Snapshots)
end

---@param entity_id string
---@return tributary.StreamKey? stream, string? message, tributary.Failure? failure
function Snapshots:stream(entity_id)
  return typed.stream(self.definition, entity_id)
end

---A version that exists is a `conflict`, unless `overwrite` is set.
---@param entity_id string
---@param version integer
---@param state any
---@param options? { overwrite?: boolean }|tributary.CallOptions
---@return string? etag, string? message, tributary.Failure? failure
function Snapshots:save(entity_id, version, state, options)
  check.argument(version, "number", "version")
  local call, given = Call.begin(options, SAVE_OPTIONS)
  if not given.overwrite then
    typed.require_feature(self.store, "supports_conditions")
  end
  local envelope, message, failure = typed.encode(self.definition, entity_id, version, state)
  if not envelope then
    return nil, message, failure
  end
  local guard = call:inner_options({ if_absent = not given.overwrite or nil })
  return typed.outcome(self.store:write(envelope.key, envelope, guard))
end

---The highest version, or nil if there is none.
---@param entity_id string
---@param options? { at_most?: integer, session_token?: string }|tributary.CallOptions
---@return { state: any, version: integer }? snapshot, string? message, tributary.Failure? failure
function Snapshots:load(entity_id, options)
  check.options(options, LOAD_OPTIONS)
  typed.require_feature(self.store, "latest")
  local stream, message, failure = self:stream(entity_id)
  local envelope, state
  if stream then
    envelope, message, failure = typed.outcome(self.store:latest(stream, options))
  end
  if envelope then
    state, message, failure = typed.decode(self.definition, envelope.key, envelope)
  end
  if failure then
    return nil, message, failure
  end
  return envelope and { state = state, version = envelope.key.version }
end

return Snapshots
