-- A registered type on its store: its keys, and how its states become bytes and back.
local check = require("tributary.support.check")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")

---A serialized state.
---@class tributary.Part
---@field bytes string
---@field encoding integer

---@class tributary.StateType
---@field definition tributary.SnapshotType
---@field store tributary.Store
---@field logger tributary.Logger
---@field framed boolean
---@field schema integer
---@field operation_ids integer? how many are remembered
---@field lines table<any, tributary.Line>
---@field private limit integer
local StateType = {}
StateType.__index = StateType

local PLAIN, ZSTD = core.frame.PLAIN, core.frame.ZSTD
local MAX_STATE_BYTES, MAX_PAYLOAD_BYTES = core.frame.MAX_STATE_BYTES, 1536 * 1024
local HAS_DOCUMENT_LIMIT = { ["cosmos-db"] = true, sqlite = true }
local OPERATION_IDS_WITH_LEASES = 100
local NEAREST = { numbers = "nearest" }

---@param definition tributary.SnapshotType
---@param store tributary.Store
---@param logger tributary.Logger
---@return tributary.StateType
function StateType.new(definition, store, logger)
  return setmetatable({
    definition = definition,
    store = store,
    logger = logger,
    framed = not not (
        definition.migrations
        or definition.operation_ids
        or definition.leases
        or definition.compression
      ),
    schema = 1 + #(definition.migrations or {}),
    operation_ids = definition.operation_ids
      or definition.leases and OPERATION_IDS_WITH_LEASES
      or nil,
    lines = {},
    limit = HAS_DOCUMENT_LIMIT[store.format] and MAX_PAYLOAD_BYTES or MAX_STATE_BYTES,
  }, StateType)
end

---For one who moves states without decoding them. It knows every schema.
---@param store tributary.Store
---@param framed boolean
---@return tributary.StateType
function StateType.any(store, framed)
  return setmetatable(
    { definition = {}, store = store, framed = framed, schema = math.huge },
    StateType
  )
end

---@param entity_id string
---@return tributary.StreamKey? stream, string? message, tributary.Failure? failure
function StateType:stream(entity_id)
  check.argument(entity_id, "string", "entity_id")
  local definition = self.definition
  return core.stream_key(
    definition.brook_name,
    definition.name,
    entity_id,
    definition.reducers_hash
  )
end

---@param entity_id string
---@param version? integer the default is 0, where a type without a history has its state
---@return tributary.Entity? entity, string? message, tributary.Failure? failure
function StateType:entity(entity_id, version)
  local stream, _, failure = self:stream(entity_id)
  local key
  if stream then
    key, _, failure = stream:at(version or 0)
  end
  if not key then
    return failures.pass(failure)
  end
  return (Entity.new(self.store, key, self.definition.data_content_type))
end

---Raises unless the provider has what a custom one may lack.
---@param feature "latest"|"supports_conditions"
function StateType:require_feature(feature)
  if not self.store[feature] then
    failures.raise(
      "invalid_operation",
      ("this call needs `%s`, which the '%s' provider does not have"):format(
        feature,
        tostring(self.store.format)
      )
    )
  end
end

---A serializer may fail by raising, as lua-cjson does, or by returning nil and a message.
---@param code string unless the serializer gave its own
---@param preface string
---@param problem any
---@param cause any
---@return nil, string message, tributary.Failure failure
local function serializer_failure(code, preface, problem, cause)
  local _, _, failure = failures.adopt(code, problem, cause)
  return failures.new(
    failure.code == "format" and code or failure.code,
    preface .. failures.text(failure)
  )
end

---@param what string
---@param bytes string
---@param limit integer
---@return nil, string message, tributary.Failure failure
local function too_large(what, bytes, limit)
  return failures.new(
    "too_large",
    ("%s is %d bytes, past the limit of %d"):format(what, #bytes, limit)
  )
end

---@param state any
---@return tributary.Part? part, string? message, tributary.Failure? failure
function StateType:encode(state)
  local definition = self.definition
  if state == nil then
    check.misuse("the state is nil")
  elseif definition.validate then
    local valid, reason = definition.validate(state)
    if not valid then
      return failures.new(
        "argument",
        "the state is not valid: " .. tostring(reason or "validate did not return true"),
        { reason = "invalid" }
      )
    end
  end

  local limit = definition.compression and MAX_STATE_BYTES or self.limit
  local returned, bytes, problem, cause
  if definition.serializer == core.json then
    returned, bytes, problem, cause = pcall(core.encode_limited, state, limit)
  else
    returned, bytes, problem, cause = pcall(definition.serializer.encode, state)
  end
  if not returned or type(bytes) ~= "string" then
    problem = not returned and bytes or problem or "the serializer gave no string"
    return serializer_failure("argument", "the state does not encode: ", problem, cause)
  elseif #bytes > limit then
    return too_large("the state", bytes, limit)
  end

  local packed = definition.compression and assert(core.frame.compress(bytes)) or bytes
  local part = #packed < #bytes and { bytes = packed, encoding = ZSTD }
    or { bytes = bytes, encoding = PLAIN }
  if #part.bytes > self.limit then
    return too_large("even compressed, the state", part.bytes, self.limit)
  end
  return part
end

---A record that a later program wrote must be left alone.
---@param key tributary.SnapshotKey
---@param schema integer?
---@return true? known, string? message, tributary.Failure? failure
function StateType:knows(key, schema)
  if (schema or 1) <= self.schema then
    return true
  end
  return failures.new(
    "invalid_operation",
    ("%s has schema %d, and this program's migrations reach %d"):format(
      tostring(key),
      schema,
      self.schema
    ),
    { reason = "newer_schema" }
  )
end

---The serializer's bytes.
---@param key tributary.SnapshotKey
---@param part tributary.Part
---@return string? bytes, string? message, tributary.Failure? failure
function StateType.expand(key, part)
  if part.encoding == PLAIN then
    return part.bytes
  elseif part.encoding ~= ZSTD then
    return failures.new(
      "invalid_operation",
      ("the state of %s has encoding %d: upgrade Tributary"):format(tostring(key), part.encoding),
      { reason = "newer_format" }
    )
  end
  local bytes, _, failure = core.frame.expand(part.bytes)
  if failure then
    return failures.new(
      failure.code,
      ("the state of %s: %s"):format(tostring(key), failures.text(failure))
    )
  end
  return bytes
end

---@param key tributary.SnapshotKey
---@param part tributary.Part
---@param schema integer?
---@return any state migrated to the type's schema
---@return string? message, tributary.Failure? failure
function StateType:decode(key, part, schema)
  local known, _, failure = self:knows(key, schema)
  if not known then
    return failures.pass(failure)
  end
  local bytes, _, damage = StateType.expand(key, part)
  if not bytes then
    return failures.pass(damage)
  end
  local returned, state, problem, cause
  if self.definition.numbers then
    returned, state, problem, cause = pcall(core.json.decode, bytes, NEAREST)
  else
    returned, state, problem, cause = pcall(self.definition.serializer.decode, bytes)
  end
  if not returned or state == nil then
    local preface = ("the state of %s does not decode: "):format(tostring(key))
    return serializer_failure("corrupt", preface, not returned and state or problem, cause)
  end

  for from = schema or 1, self.schema - 1 do
    local migrated, message, refusal = self.definition.migrations[from](state)
    if migrated == nil and message ~= nil then
      return failures.adopt("invalid_operation", message, refusal)
    elseif migrated ~= nil then
      state = migrated
    end
  end
  return state
end

---@param entity_id string
---@param default? function in place of the type's
---@return any state nil if there is no default
---@return string? message, tributary.Failure? failure
function StateType:default(entity_id, default)
  default = default or self.definition.default
  if not default then
    return nil
  end
  local state, message, failure = default(entity_id)
  if state == nil and message ~= nil then
    return failures.adopt("invalid_operation", message, failure)
  end
  return state
end

return StateType
