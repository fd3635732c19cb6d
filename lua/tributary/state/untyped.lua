-- Records for one who does not have their type, such as an operator. A state is never migrated here.
-- Each function returns as a public call does.
local Backups = require("tributary.record.backups")
local Call = require("tributary.driver.call")
local change = require("tributary.change")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local follower_record = require("tributary.record.follower_record")
local recovery = require("tributary.record.recovery")
local server_record = require("tributary.record.server_record")
local StateType = require("tributary.record.state_type")
local tables = require("tributary.support.tables")

local untyped = {
  BACKUPS_SUFFIX = Backups.SUFFIX,
  backups_owner = Backups.owner_of,
  backups_stream = Backups.stream_of,
  is_server_record = server_record.is_one,
}

---A record as an operator sees it.
---@class tributary.Inspection
---@field etag string? nil if there is no record
---@field bytes string? the serialized state, as a load would see it
---@field schema integer?
---@field indexed tributary.Indexed?
---@field header tributary.Header?
---@field content_type string?
---@field is_state boolean? it is known to be no version of a history
---@field damage tributary.Failure? why it has no bytes

---@class tributary.InspectedBackup: tributary.Inspection, tributary.Backup

---@param key tributary.SnapshotKey
---@param view tributary.View
---@return tributary.Inspection
local function inspection_of(key, view)
  local found = {
    etag = view.etag,
    header = view.header,
    content_type = view.content_type,
    damage = view.damage,
  }
  found.is_state = view.header ~= nil and (view.header.writes or 0) > 1
  if view.state then
    found.indexed = view.state.indexed
    found.schema, found.bytes, found.damage = view.state.schema, StateType.expand(key, view.state)
  end
  return found
end

---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param options tributary.CallOptions
---@return tributary.Inspection? found, string? message, tributary.Failure? failure
function untyped.inspect(store, key, options)
  local call, entity = Call.begin(options), Entity.new(store, key)
  local view, failure = entity:read(call, { to_replace = true }) ---@type any, tributary.Failure?
  if view and view.pending then
    local etag = view.etag
    view, failure = recovery.read_committed(call, entity, {})
    view = view and tables.merge(view, { etag = etag })
  end
  return failures.result(view and inspection_of(key, view) or nil, failure)
end

---@param envelope tributary.Envelope with its key
---@return tributary.Inspection
function untyped.inspect_envelope(envelope)
  local view, damage = Entity.view_of(envelope.key, envelope)
  return inspection_of(envelope.key, view or { etag = envelope.etag, damage = damage })
end

---@param envelope tributary.Envelope
---@return tributary.Header? header empty for a bare payload
---@return string? message, tributary.Failure? failure
function untyped.header(envelope)
  local view, failure = Entity.view_of(envelope.key, envelope)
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
---@return tributary.InspectedBackup? backup, string? message, tributary.Failure? failure
function untyped.backup(store, stream, time, options)
  local key = stream:at(0)
  local backup, failure = Backups.read(Call.begin(options), Entity.new(store, key), time)
  return failures.result(
    backup and tables.merge(inspection_of(key, { state = backup.state }), backup),
    failure
  )
end

---A change to the record that `found` shows. Its timeout starts once a holder has had time to answer.
---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param found tributary.Inspection
---@param options { timeout: number, content_type?: string }
---@return tributary.Call, tributary.Entity, tributary.ReplacementTerms
local function begin(store, key, found, options)
  local claim, state_type = found.header and found.header.lease, StateType.any(store, false)
  local content_type = options.content_type
    or not found.header and found.content_type
    or "application/json"
  return Call.begin({ timeout = options.timeout + (claim and claim.duration or 0) }),
    Entity.new(store, key, content_type),
    { state_type = state_type, backups = Backups.new(state_type), purpose = "undo_if_any" }
end

---@class tributary.Replaced
---@field old tributary.Inspection what was replaced, as a holder had left it
---@field new tributary.Inspection
---@field undo integer? the time of a backup of the old state

---@param key tributary.SnapshotKey
---@param replacement tributary.Replacement|false|nil
---@param failure tributary.Failure?
---@return tributary.Replaced|false|nil outcome, string? message, tributary.Failure? failure
local function outcome_of(key, replacement, failure)
  return failures.result(replacement and {
    old = inspection_of(key, replacement.old),
    new = inspection_of(key, replacement.new),
    undo = replacement.undo,
  }, failure)
end

---Replaces the state with what `fn` makes of it. It keeps the header, the schema and the compression,
---and drops the index values, which only the type can compute.
---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param found tributary.Inspection from `inspect`
---@param options { timeout: number, content_type?: string, schema?: integer }
---@param fn fun(current: tributary.Inspection): string|false|nil, tributary.Failure? false to leave it
---@return tributary.Replaced|false|nil outcome, string? message, tributary.Failure? failure
function untyped.replace_state(store, key, found, options, fn)
  local call, entity, terms = begin(store, key, found, options)
  return outcome_of(
    key,
    change.replace_state(call, entity, terms, function(view)
      local bytes, failure = fn(inspection_of(key, view))
      if not bytes then
        return bytes, --[[@as false|nil]]
          failure
      end
      local state =
        tables.merge(view.state or { schema = 1 }, { bytes = bytes, encoding = core.frame.PLAIN })
      state.schema, state.indexed = options.schema or state.schema, nil
      if view.state and view.state.encoding ~= core.frame.PLAIN then
        state.bytes, state.encoding = assert(core.frame.compress(bytes)), core.frame.ZSTD
      end
      return state
    end)
  )
end

---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param found tributary.Inspection from `inspect`
---@param backup tributary.Backup
---@param options { timeout: number }
---@return tributary.Replaced|false|nil outcome, string? message, tributary.Failure? failure
function untyped.restore(store, key, found, backup, options)
  local call, entity, terms = begin(store, key, found, options)
  return outcome_of(key, change.restore(call, entity, terms, backup))
end

---@param key tributary.SnapshotKey
---@param data string a bare payload, or a frame
---@param content_type string?
---@return tributary.Envelope envelope, tributary.Inspection found of it
function untyped.envelope(key, data, content_type)
  local envelope = {
    data = data,
    data_content_type = content_type
      or core.frame.is_one(data) and Entity.FRAME_TYPE
      or "application/json",
  }
  envelope.key = key
  local found = untyped.inspect_envelope(envelope)
  found.schema = found.header and found.schema or nil -- a bare state takes that of the one it replaces
  return envelope, found
end

---Stores an envelope as it is, where there is no record.
---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param envelope tributary.Envelope
---@param options tributary.CallOptions
---@return string? etag, string? message, tributary.Failure? failure
function untyped.create(store, key, envelope, options)
  return failures.result(
    change.create_record(Call.begin(options), Entity.new(store, key), envelope)
  )
end

---Stores an envelope as it is, in place of the whole record.
---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param found tributary.Inspection from `inspect`
---@param envelope tributary.Envelope
---@param options { timeout: number, backs_up?: boolean }
---@param check fun(current: tributary.Inspection): tributary.Failure? may refuse what a holder has left
---@return string? etag, string? message, tributary.Failure? failure
function untyped.overwrite(store, key, found, envelope, options, check)
  local call, entity, terms = begin(store, key, found, options)
  terms.purpose = options.backs_up and terms.purpose or nil
  return failures.result(change.replace_record(call, entity, terms, found, envelope, function(view)
    return check(inspection_of(key, view))
  end))
end

---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param value any
---@param operation_id string?
---@param options tributary.CallOptions
---@return true? sent, string? message, tributary.Failure? failure
function untyped.send(store, key, value, operation_id, options)
  local call, entity = Call.begin(options), Entity.new(store, key)
  return failures.result(
    true,
    change.send(call, change.new_outbox(), entity, value, { operation_id = operation_id })
  )
end

---@param store tributary.Store
---@param stream tributary.StreamKey
---@param options { timeout: number, on_corrupt: function? }
---@return integer? removed, string? message, tributary.Failure? failure
function untyped.erase(store, stream, options)
  return failures.result(
    change.erase(Call.begin({ timeout = options.timeout }), store, stream, options.on_corrupt)
  )
end

---Removes one snapshot, unless it has been written since it was listed, or is held. A follower's record
---stays too, since a live follower depends on some that it never writes again.
---@param store tributary.Store
---@param entry tributary.Entry
---@param dry_run boolean
---@param options tributary.CallOptions
---@return integer|false|nil removed, string? message, tributary.Failure? failure
function untyped.delete_if_idle(store, entry, dry_run, options)
  if follower_record.is_one(entry.key.stream) then
    return false
  end
  return failures.result(
    change.delete(
      Call.begin(options),
      Entity.new(store, entry.key),
      { if_idle = entry.etag, dry_run = dry_run }
    )
  )
end

---@param store tributary.Store
---@param highest tributary.SnapshotKey
---@param moduli integer[]
---@param options table as for a store's `prune`
---@return integer[]? versions, string? message, tributary.Failure? failure
function untyped.prune(store, highest, moduli, options)
  return failures.result(
    change.prune(Call.begin({ timeout = options.timeout }), store, highest, moduli, options)
  )
end

return untyped
