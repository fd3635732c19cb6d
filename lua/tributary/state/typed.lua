-- What both kinds of typed state do with a type: make its keys, and turn states into envelopes and
-- back.
local check = require("tributary.support.check")
local core = require("tributary.core")
local failures = require("tributary.support.failure")

local typed = {}

---@param definition tributary.SnapshotType
---@param entity_id string
---@return tributary.StreamKey? stream, string? message, tributary.Failure? failure
function typed.stream(definition, entity_id)
  check.argument(entity_id, "string", "entity_id")
  return core.stream_key(
    definition.brook_name,
    definition.name,
    entity_id,
    definition.reducers_hash
  )
end

---@param definition tributary.SnapshotType
---@param entity_id string
---@param version integer
---@return tributary.SnapshotKey? key, string? message, tributary.Failure? failure
function typed.key(definition, entity_id, version)
  local stream, message, failure = typed.stream(definition, entity_id)
  if not stream then
    return nil, message, failure
  end
  return stream:at(version)
end

---Raises unless the provider has what a custom one may lack.
---@param store table
---@param feature "latest"|"supports_conditions"
function typed.require_feature(store, feature)
  if not store[feature] then
    failures.raise(
      "invalid_operation",
      ("this call needs `%s`, which the '%s' provider does not have"):format(
        feature,
        tostring(store.format)
      )
    )
  end
end

---@param problem any
---@param failure any
---@return string
local function explanation(problem, failure)
  return failures.is(failure) and failures.text(failure) or tostring(problem)
end

---A serializer may fail by raising, as lua-cjson does, or by returning nil and a message.
---@param definition tributary.SnapshotType
---@param entity_id string
---@param version integer
---@param state any
---@return tributary.Envelope? envelope with its key
---@return string? message, tributary.Failure? failure
function typed.encode(definition, entity_id, version, state)
  if state == nil then
    check.misuse("the state is nil")
  end
  local key, message, failure = typed.key(definition, entity_id, version)
  if not key then
    return nil, message, failure
  end
  local returned, data, problem, cause = pcall(definition.serializer.encode, state)
  if not returned or type(data) ~= "string" then
    problem = not returned and data or problem or "the serializer gave no string"
    return failures.new("argument", "the state does not encode: " .. explanation(problem, cause))
  end
  return {
    key = key,
    data = data,
    data_content_type = definition.data_content_type,
    reducer_hash = definition.reducers_hash,
    data_size_bytes = #data,
  }
end

---@param definition tributary.SnapshotType
---@param key tributary.SnapshotKey
---@param envelope tributary.Envelope
---@return any state, string? message, tributary.Failure? failure
function typed.decode(definition, key, envelope)
  local returned, state, problem, cause = pcall(definition.serializer.decode, envelope.data)
  if not returned or state == nil then
    return failures.new(
      "corrupt",
      ("the state of %s does not decode: %s"):format(
        tostring(key),
        explanation(not returned and state or problem, cause)
      )
    )
  end
  return state
end

---A custom provider may fail with a message alone. That must never be taken for "absent".
---@return any value, string? message, tributary.Failure? failure
function typed.outcome(value, message, failure)
  if not value and message ~= nil then
    return failures.adopt("unavailable", message, failure)
  end
  return value
end

return typed
