-- The one current state of each entity of a type, guarded by its etag. It is stored as version 0.
local Call = require("tributary.driver.call")
local check = require("tributary.support.check")
local cycle = require("tributary.driver.cycle")
local failures = require("tributary.support.failure")
local tables = require("tributary.support.tables")
local typed = require("tributary.state.typed")

---@class tributary.Record
---@field entity_id string
---@field state any
---@field etag string? nil until it has been stored

---@class tributary.States
---@field private definition tributary.SnapshotType
---@field private store tributary.Store
local States = { __name = "tributary.states" }
States.__index = States

local LOAD_OPTIONS = Call.options({ default = "function", session_token = "string" })
local UPDATE_OPTIONS = tables.merge(cycle.OPTIONS, { default = "function" })

---@param definition tributary.SnapshotType
---@param store tributary.Store
---@return tributary.States
function States.new(definition, store)
  return setmetatable({ definition = definition, store = store }, States)
end

---@param entity_id string
---@return tributary.StreamKey? stream, string? message, tributary.Failure? failure
function States:stream(entity_id)
  return typed.stream(self.definition, entity_id)
end

---@private
---@param call tributary.Call
---@param entity_id string
---@param default function?
---@param session_token string?
---@return tributary.Record? record, string? message, tributary.Failure? failure
function States:read(call, entity_id, default, session_token)
  local key, message, failure = typed.key(self.definition, entity_id, 0)
  local envelope, state
  if key then
    envelope, message, failure =
      typed.outcome(self.store:read(key, call:inner_options({ session_token = session_token })))
  end
  if key and envelope then
    state, message, failure = typed.decode(self.definition, key, envelope)
  end
  if failure then
    return nil, message, failure
  elseif envelope then
    return { entity_id = entity_id, state = state, etag = envelope.etag }
  end
  return default and { entity_id = entity_id, state = default(entity_id) }
end

---@private
---@param call tributary.Call
---@param record tributary.Record
---@return tributary.Record? record, string? message, tributary.Failure? failure
function States:write(call, record)
  local envelope, message, failure =
    typed.encode(self.definition, record.entity_id, 0, record.state)
  local etag
  if envelope then
    local guard = call:inner_options({
      if_match = record.etag,
      if_absent = record.etag == nil or nil,
      resend = call.resend,
    })
    if not record.etag then
      guard.resend = false
    end
    etag, message, failure = typed.outcome(self.store:write(envelope.key, envelope, guard))
  end
  if failure then
    return nil, message, failure
  elseif type(etag) ~= "string" then
    failures.raise(
      "invalid_operation",
      "a provider that supports conditions must return the new etag from write"
    )
  end
  record.etag = etag
  return record
end

---The stored record; or, only when there truly is none, a new one of `default(entity_id)`, or nil.
---@param entity_id string
---@param options? { default?: function, session_token?: string }|tributary.CallOptions
---@return tributary.Record? record, string? message, tributary.Failure? failure
function States:load(entity_id, options)
  local call, given = Call.begin(options, LOAD_OPTIONS)
  return self:read(call, entity_id, given.default, given.session_token)
end

---Stores the record unless someone else has since it was loaded, and advances its etag.
---@param record tributary.Record
---@param options? tributary.CallOptions
---@return tributary.Record? record, string? message, tributary.Failure? failure
function States:save(record, options)
  check.argument(record, "table", "record")
  check.optional(record.etag, "string", "record.etag")
  typed.require_feature(self.store, "supports_conditions")
  return self:write(Call.begin(options), record)
end

---Loads, calls `fn(state)`, and saves its result. A lost race starts all three again.
---@param entity_id string
---@param fn fun(state: any): any, string?
---@param options? { max_attempts?: integer, default?: function }|tributary.CallOptions
---@return tributary.Record|false|nil record, string? message, tributary.Failure? failure
function States:update(entity_id, fn, options)
  check.argument(fn, "function", "fn")
  local call, given = Call.begin(options, UPDATE_OPTIONS)
  typed.require_feature(self.store, "supports_conditions")
  return cycle.run(call, given.max_attempts, function()
    local record, _, unread = self:read(call, entity_id, given.default, given.session_token)
    if unread then
      return nil, unread.message, unread
    end
    local state, message, failure = cycle.decision(fn(record and record.state))
    if not state then
      return state, message, failure
    end
    return cycle.written(
      self:write(call, { entity_id = entity_id, state = state, etag = record and record.etag })
    )
  end)
end

return States
