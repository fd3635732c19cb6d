-- A registered type on its store: its keys, and how its states become bytes and back.
local check = require("tributary.support.check")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local Indexes = require("tributary.record.indexes")
local Recent = require("tributary.support.recent")
local room = require("tributary.record.room")
local tables = require("tributary.support.tables")

---@class tributary.StateType
---@field definition tributary.SnapshotType
---@field store tributary.Store
---@field logger tributary.Logger
---@field framed boolean
---@field schema integer
---@field operation_ids integer? how many are remembered
---@field indexes tributary.Indexes?
---@field watches tributary.Recent on leases that look abandoned, by stream key
---@field silences tributary.Recent of holders that an `acquire` has waited for in vain, the same
---@field private compatible integer[]?
---@field private limit integer
local StateType = {}
StateType.__index = StateType

local PLAIN, ZSTD = core.frame.PLAIN, core.frame.ZSTD
local MAX_STATE_BYTES, MAX_PAYLOAD_BYTES = core.frame.MAX_STATE_BYTES, 1536 * 1024
local OPERATION_IDS_WITH_LEASES = 100
local WAIT_MEMORY_SECONDS = 600 -- for which a call that timed out counts towards the next one's wait
local NEAREST = { numbers = "nearest" }

-- A version is written without reading the one before, so a state that a later program had migrated
-- keeps that schema through the table that it was loaded into.
---@type table<table, tributary.Stored>
local newer_schemas = setmetatable({}, { __mode = "k" })

---@param definition tributary.SnapshotType
---@param store tributary.Store
---@param logger tributary.Logger
---@return tributary.StateType
function StateType.new(definition, store, logger)
  local compatible = {}
  for from, migration in ipairs(definition.migrations or {}) do
    compatible[#compatible + 1] = type(migration) == "table" and migration.compatible and from + 1
      or nil
  end
  return setmetatable({
    definition = definition,
    store = store,
    logger = logger,
    framed = not not (
        definition.migrations
        or definition.operation_ids
        or definition.leases
        or definition.compression
        or definition.indexes
      ),
    schema = 1 + #(definition.migrations or {}),
    operation_ids = definition.operation_ids
      or definition.leases and OPERATION_IDS_WITH_LEASES
      or nil,
    indexes = definition.indexes and Indexes.new(definition, logger),
    compatible = compatible[1] and compatible or nil,
    watches = Recent.new({ seconds = WAIT_MEMORY_SECONDS }),
    silences = Recent.new({ seconds = WAIT_MEMORY_SECONDS }),
    limit = room.is_limited(store) and MAX_PAYLOAD_BYTES or MAX_STATE_BYTES,
  }, StateType)
end

---For one who moves states without decoding them. It knows every schema.
---@param store tributary.Store
---@param framed boolean
---@return tributary.StateType
function StateType.any(store, framed)
  return setmetatable({
    definition = {},
    store = store,
    framed = framed,
    schema = math.huge,
    watches = Recent.new({ seconds = WAIT_MEMORY_SECONDS }),
  }, StateType)
end

---@param entity_id string
---@return tributary.StreamKey? stream, tributary.Failure? failure
function StateType:stream(entity_id)
  check.argument(entity_id, "string", "entity_id")
  local definition = self.definition
  return failures.outcome(
    core.stream_key(definition.brook_name, definition.name, entity_id, definition.reducers_hash)
  )
end

---@param entity_id string
---@param version? integer the default is 0, where a type without a history has its state
---@return tributary.Entity? entity, tributary.Failure? failure
function StateType:entity(entity_id, version)
  local stream, failure = self:stream(entity_id)
  local key
  if stream then
    key, failure = failures.outcome(stream:at(version or 0))
  end
  return key and Entity.new(self.store, key, self.definition.data_content_type), failure
end

---Raises unless the provider has what a custom one may lack.
---@param feature "latest"|"supports_conditions"|"find"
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
---@return tributary.Failure
local function serializer_failure(code, preface, problem, cause)
  local failure = failures.adopt(code, problem, cause)
  if failures.is_out_of_memory(failure) then
    return failures.new("unavailable", preface .. "out of memory", { reason = "memory" })
  end
  return failures.new(
    failure.code == "format" and code or failure.code,
    preface .. failures.text(failure)
  )
end

---@param what string
---@param bytes string
---@param limit integer
---@return tributary.Failure
local function too_large(what, bytes, limit)
  return failures.new(
    "too_large",
    ("%s is %d bytes, past the limit of %d"):format(what, #bytes, limit)
  )
end

---@param state any
---@return tributary.Failure?
function StateType:validate(state)
  if self.definition.validate then
    local valid, reason = self.definition.validate(state)
    if not valid then
      return failures.new(
        "argument",
        "the state is not valid: " .. tostring(reason or "validate did not return true"),
        { reason = "invalid" }
      )
    end
  end
end

---@param state any
---@return tributary.Stored? stored, tributary.Failure? failure
function StateType:encode(state)
  if state == nil then
    check.misuse("the state is nil")
  end
  local definition, invalid = self.definition, self:validate(state)
  if invalid then
    return nil, invalid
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
    return nil, serializer_failure("argument", "the state does not encode: ", problem, cause)
  elseif #bytes > limit then
    return nil, too_large("the state", bytes, limit)
  end

  local packed = definition.compression and assert(core.frame.compress(bytes)) or bytes
  local stored =
    { bytes = bytes, encoding = PLAIN, schema = self.schema, compatible = self.compatible }
  if #packed < #bytes then
    stored.bytes, stored.encoding = packed, ZSTD
  end
  if #stored.bytes > self.limit then
    return nil, too_large("even compressed, the state", stored.bytes, self.limit)
  end

  local failure
  if self.indexes and definition.leases then -- a fault in an index must not cost a player's progress
    stored.indexed = self.indexes:usable_values(state)
  elseif self.indexes then
    stored.indexed, failure = self.indexes:values(state)
  end
  return not failure and stored or nil, failure
end

---`stored` with the index values that this program takes from it.
---@param stored tributary.Stored
---@param state any what it decodes to
---@return tributary.Stored
function StateType:reindexed(stored, state)
  local fresh = tables.merge(stored)
  fresh.indexed = self.indexes and self.indexes:usable_values(state)
  return fresh
end

---`stored` as it replaces `old`. A later program's migrations have run on it, and must not run again.
---@param stored tributary.Stored
---@param old tributary.Stored?
---@return tributary.Stored
function StateType.replacing(stored, old)
  return old
      and old.schema > stored.schema
      and tables.merge(stored, { schema = old.schema, compatible = old.compatible })
    or stored
end

---@param state any one of a history
---@param stored tributary.Stored? what it was decoded from
function StateType:note_loaded(state, stored)
  if type(state) == "table" and stored and stored.schema > self.schema then
    newer_schemas[state] = tables.merge(stored, { bytes = "" })
  end
end

---@param state any
---@return tributary.Stored? stored without its bytes, if that had a later schema
function StateType.loaded_from(state)
  return newer_schemas[state]
end

---A state that a later program wrote must be left alone, unless it needs only compatible migrations.
---@param key tributary.SnapshotKey
---@param stored tributary.Stored?
---@return tributary.Failure?
function StateType:check_schema(key, stored)
  if not stored then
    return nil
  end
  for schema = stored.schema, self.schema + 1, -1 do
    if not tables.find(stored.compatible, schema) then
      local text = "%s has schema %d, and this program's migrations reach %d"
      return failures.new(
        "invalid_operation",
        text:format(tostring(key), stored.schema, self.schema),
        { reason = "newer_schema" }
      )
    end
  end
end

---The serializer's bytes.
---@param key tributary.SnapshotKey
---@param stored tributary.Stored
---@return string? bytes, tributary.Failure? failure
function StateType.expand(key, stored)
  if stored.encoding == PLAIN then
    return stored.bytes
  elseif stored.encoding ~= ZSTD then
    return nil,
      failures.new(
        "invalid_operation",
        ("the state of %s has encoding %d: upgrade Tributary"):format(
          tostring(key),
          stored.encoding
        ),
        { reason = "newer_format" }
      )
  end
  local bytes, _, failure = core.frame.expand(stored.bytes)
  return bytes,
    failure and failures.new(
      failure.code,
      ("the state of %s: %s"):format(tostring(key), failures.text(failure)),
      failure
    )
end

---@private
---@param key tributary.SnapshotKey
---@param from integer its schema
---@param state any
---@return any state, tributary.Failure? failure
function StateType:migrate(key, from, state)
  local migration, is_table = self.definition.migrations[from], type(state) == "table"
  local migrated, message, failure = (type(migration) == "table" and migration[1] or migration)(
    state
  )
  if migrated == nil and message ~= nil then
    return nil, failures.adopt("invalid_operation", message, failure)
  elseif migrated == nil or (migrated == true and is_table) then
    return state
  elseif migrated and (type(migrated) == "table" or not is_table) then
    return migrated
  end
  local problem = migrated and ("returned a %s in place of a table"):format(type(migrated))
    or "refused it: " .. tostring(message or "it returned false")
  return nil,
    failures.new(
      "invalid_operation",
      ("migration %d of %s %s"):format(from, tostring(key), problem)
    )
end

---@param key tributary.SnapshotKey
---@param stored tributary.Stored
---@return any state migrated to the type's schema
---@return tributary.Failure? failure
function StateType:decode(key, stored)
  local bytes, failure = nil, self:check_schema(key, stored)
  if not failure then
    bytes, failure = StateType.expand(key, stored)
  end
  if not bytes then
    return nil, failure
  end
  local returned, state, problem, cause
  if self.definition.numbers then
    returned, state, problem, cause = pcall(core.json.decode, bytes, NEAREST)
  else
    returned, state, problem, cause = pcall(self.definition.serializer.decode, bytes)
  end
  if not returned or state == nil then
    local preface = ("the state of %s does not decode: "):format(tostring(key))
    return nil, serializer_failure("corrupt", preface, not returned and state or problem, cause)
  end

  for from = stored.schema, self.schema - 1 do
    state, failure = self:migrate(key, from, state)
    if failure then
      return nil, failure
    end
  end
  return state
end

---Bytes alone cannot tell, since a custom serializer's may vary, as when it encrypts.
---@param key tributary.SnapshotKey
---@param a tributary.Stored
---@param b tributary.Stored
---@return boolean
function StateType:are_same(key, a, b)
  if a.bytes == b.bytes then
    return true
  end
  local returned, are_equal = pcall(function()
    local state = self:decode(key, a)
    return state ~= nil and tables.equal(state, (self:decode(key, b)))
  end)
  return returned and are_equal
end

---The stored state; or, if there is none, a new one of the default, or nil.
---@param key tributary.SnapshotKey
---@param stored tributary.Stored?
---@param default? function in place of the type's
---@return any state, tributary.Failure? failure
function StateType:open(key, stored, default)
  default = default or self.definition.default
  if stored then
    return self:decode(key, stored)
  elseif not default then
    return nil
  end
  local state, message, failure = default(key.stream.entity_id)
  if state == nil and message ~= nil then
    return nil, failures.adopt("invalid_operation", message, failure)
  end
  return state
end

return StateType
