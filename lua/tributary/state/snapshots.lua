-- The states of a type that has a history, by version.
local add_version = require("tributary.change.add_version")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local load_many = require("tributary.state.many")
local StateType = require("tributary.record.state_type")

---@class tributary.Snapshot
---@field state any
---@field version? integer a default has none of these three
---@field etag? string
---@field modified_at? integer

---@class tributary.Snapshots
---@field _type tributary.StateType
local Snapshots = { __name = "tributary.snapshots" }
Snapshots.__index = Snapshots

local SAVE_OPTIONS = Call.options({ overwrite = "boolean", resend = "boolean" })
local LOAD_OPTIONS = Call.options({
  at_most = "number",
  newer_than = "number",
  if_none_match = "string",
  session_token = "string",
})

---@param entity_id string
---@return tributary.StreamKey? stream, string? message, tributary.Failure? failure
function Snapshots:stream(entity_id)
  return failures.result(self._type:stream(entity_id))
end

---A version that exists is a `conflict`, unless `overwrite` is set.
---@param entity_id string
---@param version integer
---@param state any
---@param options? { overwrite?: boolean }|tributary.WriteOptions
---@return string? etag, string? message, tributary.Failure? failure
function Snapshots:save(entity_id, version, state, options)
  check.argument(version, "number", "version")
  local state_type, call, given = self._type, Call.begin(options, SAVE_OPTIONS)
  if not given.overwrite then
    state_type:require_feature("supports_conditions")
  end
  local entity, failure = state_type:entity(entity_id, version)
  local stored, view
  if call.refusal then
    return failures.pass(call.refusal)
  end
  if entity then
    stored, failure = state_type:encode(state)
  end
  if entity and stored then
    stored = StateType.replacing(stored, StateType.loaded_from(state))
    view, failure = add_version(call, state_type, entity, stored, given.overwrite)
  end
  if not view then
    return failures.pass(failure)
  end
  return view.etag
end

---The highest version. If there is none: the type's default without a version, or nil.
---@param entity_id string
---@param options? { at_most?: integer, newer_than?: integer, if_none_match?: string, session_token?: string }|tributary.CallOptions
---@return tributary.Snapshot|false|nil snapshot false if there is none `newer_than` that, or `if_none_match` is its etag
---@return string? message, tributary.Failure? failure
function Snapshots:load(entity_id, options)
  local state_type, call, given = self._type, Call.begin(options, LOAD_OPTIONS)
  local newer_than = given.newer_than
  state_type:require_feature("latest")
  local stream, failure = state_type:stream(entity_id)
  local envelope, view, state
  if call.refusal then
    return failures.pass(call.refusal)
  end
  if stream then
    envelope, failure = failures.outcome(state_type.store:latest(stream, options))
  end
  local is_known = given.if_none_match
    and (envelope == false or envelope and envelope.etag == given.if_none_match)
  if
    is_known
    or newer_than and not failure and (not envelope or envelope.key.version <= newer_than)
  then
    return false
  elseif envelope then
    view, failure = Entity.view_of(envelope.key, envelope)
  end
  if stream and not failure then
    state, failure = state_type:open(envelope and envelope.key or stream:at(0), view and view.state)
  end
  state_type:note_loaded(state, view and view.state)
  if failure then
    return failures.pass(failure)
  elseif state == nil then
    return nil
  end
  return envelope
      and {
        state = state,
        version = envelope.key.version,
        etag = envelope.etag,
        modified_at = envelope.modified_at,
      }
    or { state = state }
end

---The highest versions by id. An absent entity is left out.
---@param entity_ids string[]
---@param options? { session_token?: string }|tributary.CallOptions
---@return table<string, tributary.Snapshot>? snapshots, string? message, tributary.Failure? failure
function Snapshots:load_many(entity_ids, options)
  return load_many(entity_ids, options, function(entity_id, own)
    local snapshot, message, failure = self:load(entity_id, own)
    return snapshot and snapshot.version and snapshot or nil, message, failure
  end)
end

---Each entity's latest state as it changes, a page at a time.
---@param options? tributary.ChangesOptions
---@return tributary.Feed
function Snapshots:changes(options)
  return require("tributary.feed").type_changes(self._type, options)
end

---Hands those pages to `handler`, in the background.
---@param handler fun(rows: table[]): any, string?
---@param options? tributary.FollowOptions
---@return tributary.Follower? follower, string? message, tributary.Failure? failure
function Snapshots:follow(handler, options)
  return require("tributary.feed").follow_type(self._type, handler, options)
end

---@param state_type tributary.StateType
---@return tributary.Snapshots
return function(state_type)
  return setmetatable({ _type = state_type }, Snapshots)
end
