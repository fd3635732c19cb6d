-- The one current state of each entity of a type, guarded by its etag. It is stored as version 0.
local Backups = require("tributary.record.backups")
local Call = require("tributary.driver.call")
local change = require("tributary.change")
local check = require("tributary.support.check")
local etag_retry = require("tributary.driver.etag_retry")
local etags = require("tributary.store.etags")
local failures = require("tributary.support.failure")
local indexed = require("tributary.state.indexed")
local load_many = require("tributary.state.many")
local Mutex = require("tributary.driver.mutex")
local recovery = require("tributary.record.recovery")
local Ref = require("tributary.lease.ref")
local SingleFlight = require("tributary.driver.single_flight")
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
---@field _leases tributary.HeldLeases
---@field _outbox tributary.Outbox
---@field _saving tributary.Mutex by record
---@field _updating tributary.SingleFlight
---@field _gathering table<string, tributary.Round>
local States = { __name = "tributary.states" }
States.__index = States

local LOAD_OPTIONS = Call.options({
  default = "function",
  session_token = "string",
  if_none_match = "string",
  backup = "number",
})
local SAVE_OPTIONS = Call.options({ resend = "boolean" })
local UPDATE_OPTIONS = tables.merge(
  etag_retry.OPTIONS,
  { default = "function", operation_id = "id", if_match = "string" }
)
local DELETE_OPTIONS = Call.options({ if_match = "string" })
local SEND_OPTIONS = Call.options({ operation_id = "id", must_exist = "boolean" })

---@param states tributary.States
---@param call tributary.Call
---@param entity_id string
---@return tributary.Entity? entity, tributary.Failure? failure of the id, or of the call's headers
local function entity_of(states, call, entity_id)
  local entity, failure = states._type:entity(entity_id)
  if call.refusal then
    return nil, call.refusal
  end
  return entity, failure
end

---@param entity_id string
---@return tributary.StreamKey? stream, string? message, tributary.Failure? failure
function States:stream(entity_id)
  return failures.result(self._type:stream(entity_id))
end

---@param call tributary.Call
---@param state_type tributary.StateType
---@param entity tributary.Entity
---@param time number
---@return tributary.Backup|{ decoded: any }|nil backup, tributary.Failure? failure
local function read_backup(call, state_type, entity, time)
  local backup, failure = Backups.read(call, entity, time)
  local state
  if backup then
    state, failure = state_type:decode(entity.key, backup.state)
  end
  return not failure and tables.merge(backup, { decoded = state }) or nil, failure
end

---The stored record; or, only when there truly is none, a new one of the default, or nil.
---@param entity_id string
---@param options? { default?: function, session_token?: string, if_none_match?: string, backup?: number }|tributary.CallOptions
---@return tributary.Record|false|nil record false if `if_none_match` is still its etag
---@return string? message, tributary.Failure? failure
function States:load(entity_id, options)
  local state_type, call, given = self._type, Call.begin(options, LOAD_OPTIONS)
  local entity, failure = entity_of(self, call, entity_id)
  local view, state
  if entity and given.backup then
    if given.if_none_match or given.default then
      check.misuse("backup excludes if_none_match and default")
    end
    local backup, unread = read_backup(call, state_type, entity, given.backup)
    return failures.result(
      backup and { entity_id = entity_id, state = backup.decoded, modified_at = backup.time },
      unread
    )
  elseif entity then
    view, failure = recovery.read_committed(call, entity, given)
  end
  if view == false then
    return false
  elseif not entity or not view then
    return failures.pass(failure)
  elseif not (view.state or given.default or state_type.definition.default) then
    return nil
  end
  state, failure = state_type:open(entity.key, view.state, given.default)
  if failure then
    return failures.pass(failure)
  end
  return change.remember(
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
  local entity, failure = entity_of(self, call, record.entity_id)
  local state
  if entity then
    state, failure = state_type:encode(record.state)
  end
  if not entity or not state then
    return failures.pass(failure)
  end

  return failures.result(self._saving:run(record, call, function()
    local view, refusal = (record.etag and change.replace or change.create)(
      call,
      state_type,
      entity,
      state,
      record
    )
    if not view then
      return nil, refusal
    end
    record.etag, record.modified_at = view.etag, nil
    change.remember(record, view)
    self._backups:keep(call, entity, view)
    return record
  end))
end

---Loads, calls `fn(state)`, and saves its result. A lost race starts all three again.
---@param entity_id string
---@param fn fun(state: any): any, string?
---@param options? { max_attempts?: integer, default?: function, session_token?: string, operation_id?: string, if_match?: string }|tributary.WriteOptions
---@return tributary.Record|false|nil record, string? message, tributary.Failure? failure
function States:update(entity_id, fn, options)
  check.argument(fn, "function", "fn")
  local state_type, call, given = self._type, Call.begin(options, UPDATE_OPTIONS)
  state_type:require_feature("supports_conditions")
  if given.operation_id and not state_type.operation_ids then
    check.misuse("operation_id needs the type option operation_ids")
  end
  local entity, failure = entity_of(self, call, entity_id)
  failure = failure or etags.check(given)
  if not entity or failure then
    return failures.pass(failure)
  end
  return etag_retry.result(update({
    state_type = state_type,
    backups = self._backups,
    entity = entity,
    entity_id = entity_id,
    call = call,
    fn = fn,
    options = given,
    alone = given.if_match ~= nil,
    flights = self._updating,
    gathering = self._gathering,
  }))
end

---Removes the state and its backups, and ends its lease.
---@param entity_id string
---@param options? { if_match?: string }|tributary.CallOptions
---@return integer? removed 1 if there was a state, else 0
---@return string? message, tributary.Failure? failure
function States:delete(entity_id, options)
  local call, given = Call.begin(options, DELETE_OPTIONS)
  if given.if_match then
    self._type:require_feature("supports_conditions")
  end
  local entity, failure = entity_of(self, call, entity_id)
  failure = failure or etags.check(given)
  local removed
  if entity and not failure then
    removed, failure =
      change.delete(call, entity, { framed = self._type.framed, if_match = given.if_match })
  end
  if not entity or failure then
    return failures.pass(failure)
  end
  self._leases:review(call, entity_id)
  failure = select(2, self._backups:delete(call:renew(), entity))
  if failure then
    return failures.pass(failures.unknown(failure))
  end
  return removed or 0
end

---Each entity's latest state as it changes, a page at a time.
---@param options? tributary.ChangesOptions
---@return tributary.Feed
function States:changes(options)
  return require("tributary.feed").type_changes(self._type, options)
end

---Hands those pages to `handler`, in the background.
---@param handler fun(rows: table[]): any, string?
---@param options? tributary.FollowOptions
---@return tributary.Follower? follower, string? message, tributary.Failure? failure
function States:follow(handler, options)
  return require("tributary.feed").follow_type(self._type, handler, options)
end

---The entities whose index values meet every condition, as rows. No state is read.
---@param query? tributary.IndexQuery it may also hold the options
---@param options? tributary.PageOptions
---@return tributary.Cursor
function States:find(query, options)
  return indexed.search("find", self._type, query, options)
end

---@param query? { where?: table<string, tributary.IndexValue|tributary.Bounds> }
---@param options? { session_token?: string }|tributary.CallOptions
---@return integer? count, string? message, tributary.Failure? failure
function States:count(query, options)
  return indexed.search("count", self._type, query, options)
end

---Reads every state, and stores its index values where they are missing or out of date.
---@param options? { concurrency?: integer, on_corrupt?: function }|tributary.CallOptions
---@return integer? written, string? message, tributary.Failure? failure
function States:reindex(options)
  return failures.result(indexed.reindex(self._type, options))
end

---@param entity_id string
---@param options? tributary.CallOptions
---@return integer[]? times in Unix seconds, oldest first
---@return string? message, tributary.Failure? failure
function States:backups(entity_id, options)
  local call = Call.begin(options)
  local entity, failure = entity_of(self, call, entity_id)
  if not entity then
    return failures.pass(failure)
  end
  return failures.result(Backups.list(call, entity))
end

---Makes a backup now. If this host holds the entity, it is saved first.
---@param entity_id string
---@param options? tributary.CallOptions
---@return integer? time nil if there is no state
---@return string? message, tributary.Failure? failure
function States:backup(entity_id, options)
  local call = Call.begin(options)
  local entity, failure = entity_of(self, call, entity_id)
  self._type:require_feature("supports_conditions")
  local lease, view = self._leases:lease_of(entity_id), nil
  if entity and lease then
    failure = select(2, failures.outcome(lease:save(call:inner_options())))
  end
  if entity and not failure then
    view, failure = recovery.read_committed(call, entity, {})
  end
  if not entity or not view or not view.state then
    return failures.result(nil, failure)
  end
  return failures.result(self._backups:add(call, entity, view, "asked"))
end

---Makes a backup the current state, once a holder has saved and let go, and that state has been backed
---up too. Messages and ids stay as they are.
---@param entity_id string
---@param time number it takes the latest backup at or before that
---@param options? tributary.CallOptions
---@return tributary.Record? record, string? message, tributary.Failure? failure
function States:restore(entity_id, time, options)
  check.argument(time, "number", "time")
  local state_type, call = self._type, Call.begin(options, nil, self._leases:patience())
  state_type:require_feature("supports_conditions")
  local entity, failure = entity_of(self, call, entity_id)
  local backup, replacement
  if entity then
    backup, failure = read_backup(call, state_type, entity, time)
  end
  failure = failure or self._leases:hand_over(call, entity_id)
  if entity and backup and not failure then
    backup.state = state_type:reindexed(backup.state, backup.decoded)
    local terms = { state_type = state_type, backups = self._backups }
    replacement, failure = change.restore(call, entity, terms, backup)
  end
  if not backup or not replacement then
    return failures.pass(failure)
  end
  local view = replacement.new
  return change.remember({ entity_id = entity_id, state = backup.decoded, etag = view.etag }, view)
end

---Takes the entity for this process alone, from whoever holds it.
---@param entity_id string
---@param options? tributary.AcquireOptions
---@return tributary.Lease? lease, string? message, tributary.Failure? failure
function States:acquire(entity_id, options)
  return failures.result(self._leases:acquire(entity_id, options))
end

---@param entity_id string
---@return tributary.Lease? lease this process's, if it has one
function States:held(entity_id)
  check.argument(entity_id, "string", "entity_id")
  return self._leases:lease_of(entity_id)
end

---Names an entity for `host:transact`, or as a recipient. It reads nothing.
---@param entity_id string
---@return tributary.Ref
function States:ref(entity_id)
  self._leases:require_leases()
  return Ref.new(self._leases, entity_id)
end

---Leaves a message for whoever holds the entity, now or next.
---@param entity_id string
---@param message any
---@param options? { operation_id?: string, must_exist?: boolean }|tributary.CallOptions
---@return true? sent, string? message, tributary.Failure? failure
function States:send(entity_id, message, options)
  local call, given = Call.begin(options, SEND_OPTIONS)
  self._leases:require_leases()
  local entity, failure = entity_of(self, call, entity_id)
  if entity then
    failure = change.send(call, self._outbox, entity, message, given)
    self._leases:nudge(entity_id)
  end
  return failures.result(true, failure)
end

---@param state_type tributary.StateType
---@param host_leases tributary.HostLeases
---@return tributary.States
return function(state_type, host_leases)
  local backups = Backups.new(state_type)
  return setmetatable({
    _type = state_type,
    _backups = backups,
    _leases = host_leases:add_type(state_type, backups),
    _outbox = change.new_outbox(),
    _saving = Mutex.new(),
    _updating = SingleFlight.new(),
    _gathering = setmetatable({}, { __mode = "v" }),
  }, States)
end
