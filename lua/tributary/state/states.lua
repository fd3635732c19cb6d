-- The one current state of each entity of a type, guarded by its etag. It is stored as version 0.
local Backups = require("tributary.record.backups")
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local etag_retry = require("tributary.driver.etag_retry")
local failures = require("tributary.support.failure")
local Holdings = require("tributary.lease.holdings")
local Line = require("tributary.driver.line")
local mail = require("tributary.lease.mail")
local load_many = require("tributary.state.many")
local records = require("tributary.state.records")
local settling = require("tributary.lease.settling")
local tables = require("tributary.support.tables")
local update = require("tributary.state.updates")

---@class tributary.Record
---@field entity_id string
---@field state any
---@field etag string? nil until it has been stored
---@field modified_at integer? in Unix seconds, from a load until the next save

---@class tributary.States
---@field _type tributary.StateType
---@field _backups tributary.Backups
---@field _holdings tributary.Holdings
local States = { __name = "tributary.states" }
States.__index = States

local LOAD_OPTIONS =
  Call.options({ default = "function", session_token = "string", if_none_match = "string" })
local SAVE_OPTIONS = Call.options({ resend = "boolean" })
local UPDATE_OPTIONS =
  tables.merge(etag_retry.OPTIONS, { default = "function", operation_id = "id" })
local SEND_OPTIONS = Call.options({ operation_id = "id" })

---@param entity_id string
---@return tributary.StreamKey? stream, string? message, tributary.Failure? failure
function States:stream(entity_id)
  return self._type:stream(entity_id)
end

---The stored record; or, only when there truly is none, a new one of the default, or nil.
---@param entity_id string
---@param options? { default?: function, session_token?: string, if_none_match?: string }|tributary.CallOptions
---@return tributary.Record|false|nil record false if `if_none_match` is still its etag
---@return string? message, tributary.Failure? failure
function States:load(entity_id, options)
  local state_type, call, given = self._type, Call.begin(options, LOAD_OPTIONS)
  local entity, message, failure = state_type:entity(entity_id)
  local view, state
  if entity then
    view, message, failure = settling.read_committed(call, entity, given)
  end
  if view == false then
    return false
  elseif not entity or not view then
    return nil, message, failure
  elseif view.state then
    state, message, failure =
      state_type:decode(entity.key, view.state, view.header and view.header.schema)
  elseif given.default or state_type.definition.default then
    state, message, failure = state_type:default(entity_id, given.default)
  else
    return nil
  end
  if failure then
    return nil, message, failure
  end
  return records.remember(
    { entity_id = entity_id, state = state, etag = view.etag, modified_at = view.modified_at },
    view
  )
end

---The stored records by id. An absent entity is left out, and gets no default.
---@param entity_ids string[]
---@param options? { session_token?: string }|tributary.CallOptions
---@return table<string, tributary.Record>? records, string? message, tributary.Failure? failure
function States:load_many(entity_ids, options)
  return load_many(entity_ids, options, function(entity_id, own)
    own.default = function() end
    local record, message, failure = self:load(entity_id, own)
    return record and record.state ~= nil and record or nil, message, failure
  end)
end

---Stores the record unless someone else has since it was loaded, and advances its etag. Saves of
---one record go out in the order of their calls.
---@param record tributary.Record
---@param options? tributary.WriteOptions
---@return tributary.Record? record, string? message, tributary.Failure? failure
function States:save(record, options)
  check.argument(record, "table", "record")
  check.optional(record.etag, "string", "record.etag")
  local state_type, call = self._type, Call.begin(options, SAVE_OPTIONS)
  state_type:require_feature("supports_conditions")
  local entity, _, failure = state_type:entity(record.entity_id)
  local state
  if entity then
    state, _, failure = state_type:encode(record.state)
  end
  if not entity or not state then
    return failures.pass(failure)
  end

  return Line.of(state_type.lines, record, call):run(call, function()
    local view, message, refusal = (record.etag and records.replace or records.create)(
      call,
      state_type,
      entity,
      state,
      record
    )
    if not view then
      return nil, message, refusal
    end
    record.etag, record.modified_at = view.etag, nil
    records.remember(record, view)
    self._backups:keep(call, entity, state)
    return record
  end)
end

---Loads, calls `fn(state)`, and saves its result. A lost race starts all three again.
---@param entity_id string
---@param fn fun(state: any): any, string?
---@param options? { max_attempts?: integer, default?: function, session_token?: string, operation_id?: string }|tributary.WriteOptions
---@return tributary.Record|false|nil record, string? message, tributary.Failure? failure
function States:update(entity_id, fn, options)
  check.argument(fn, "function", "fn")
  local state_type, call, given = self._type, Call.begin(options, UPDATE_OPTIONS)
  state_type:require_feature("supports_conditions")
  if given.operation_id and not state_type.operation_ids then
    check.misuse("operation_id needs the type option operation_ids")
  end
  local entity, message, failure = state_type:entity(entity_id)
  if not entity then
    return nil, message, failure
  end
  return update({
    state_type = state_type,
    backups = self._backups,
    entity = entity,
    entity_id = entity_id,
    call = call,
    fn = fn,
    options = given,
  })
end

---Removes the state and its backups, and ends its lease.
---@param entity_id string
---@param options? tributary.CallOptions
---@return integer? removed 1 if there was a state, else 0
---@return string? message, tributary.Failure? failure
function States:delete(entity_id, options)
  local call, entity, message, failure = Call.begin(options), self._type:entity(entity_id)
  local removed
  if entity then
    removed, message, failure = records.delete(call, self._type, entity)
  end
  if not entity or failure then
    return nil, message, failure
  end
  self._holdings:review(call, entity_id)
  failure = select(3, self._backups:delete(call:renew(), entity))
  if failure then
    return failures.unknown(failure)
  end
  return removed
end

---@param entity_id string
---@param options? tributary.CallOptions
---@return integer[]? times in Unix seconds, oldest first
---@return string? message, tributary.Failure? failure
function States:backups(entity_id, options)
  local call, entity, message, failure = Call.begin(options), self._type:entity(entity_id)
  if not entity then
    return nil, message, failure
  end
  return Backups.list(call, entity)
end

---Makes a backup the current state, and ends the entity's lease. Mail and ids stay as they are.
---@param entity_id string
---@param time integer one that `backups` gave
---@param options? tributary.CallOptions
---@return tributary.Record? record, string? message, tributary.Failure? failure
function States:restore(entity_id, time, options)
  check.argument(time, "number", "time")
  local state_type, call = self._type, Call.begin(options)
  state_type:require_feature("supports_conditions")
  local entity, _, failure = state_type:entity(entity_id)
  local backup, state, view
  if entity then
    backup, _, failure = Backups.read(call, entity, time)
  end
  if entity and backup then
    state, _, failure = state_type:decode(entity.key, backup.state, backup.header.schema)
  end
  if entity and backup and not failure then
    view, _, failure = records.restore(call, state_type, entity, backup)
  end
  if not view then
    return failures.pass(failure)
  end
  self._holdings:review(call, entity_id)
  return records.remember({ entity_id = entity_id, state = state, etag = view.etag }, view)
end

---Takes the entity for this process alone, from whoever holds it.
---@param entity_id string
---@param options? tributary.AcquireOptions
---@return tributary.Lease? lease, string? message, tributary.Failure? failure
function States:acquire(entity_id, options)
  return self._holdings:acquire(entity_id, options)
end

---@param entity_id string
---@return tributary.Lease? lease this process's, if it has one
function States:held(entity_id)
  check.argument(entity_id, "string", "entity_id")
  return self._holdings:lease_of(entity_id)
end

---Leaves a message for whoever holds the entity, now or next.
---@param entity_id string
---@param message any
---@param options? { operation_id?: string }|tributary.CallOptions
---@return true? sent, string? message, tributary.Failure? failure
function States:send(entity_id, message, options)
  local call, given = Call.begin(options, SEND_OPTIONS)
  self._holdings:require_leases()
  local entity, _, failure = self._type:entity(entity_id)
  local letter
  if entity then
    letter, _, failure = mail.letter(message, given.operation_id)
  end
  if entity and letter then
    _, _, failure = Line.of(self._type.lines, "|" .. entity_id, call):run(call, function()
      return mail.post(call, entity, letter)
    end)
    self._holdings:nudge(entity_id)
  end
  if failure then
    return failures.pass(failure)
  end
  return true
end

---@param state_type tributary.StateType
---@param keepers tributary.Keepers the host's
---@return tributary.States
return function(state_type, keepers)
  local backups = Backups.new(state_type)
  return setmetatable(
    {
      _type = state_type,
      _backups = backups,
      _holdings = Holdings.new(state_type, backups, keepers),
    },
    States
  )
end
