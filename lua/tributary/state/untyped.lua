-- Records for one who does not have their type, such as an operator. A state is never migrated here.
-- Each function returns as a public call does.
local Backups = require("tributary.record.backups")
local Call = require("tributary.driver.call")
local changes = require("tributary.change")
local core = require("tributary.core")
local Entity = require("tributary.record.entity")
local failures = require("tributary.support.failure")
local headers = require("tributary.record.header")
local recovery = require("tributary.record.recovery")
local server_record = require("tributary.record.server_record")
local StateType = require("tributary.record.state_type")
local tables = require("tributary.support.tables")

local untyped = {
  BACKUPS_SUFFIX = Backups.SUFFIX,
  backups_owner = Backups.owner_of,
  is_server_record = server_record.is_one,
}

---A record as an operator sees it.
---@class tributary.Sight
---@field etag string? nil if there is no record
---@field bytes string? the serialized state, as a load would see it
---@field schema integer?
---@field header tributary.Header?
---@field content_type string?
---@field damage tributary.Failure? why it has no bytes

---@class tributary.BackupSight: tributary.Sight, tributary.Backup

---@param key tributary.SnapshotKey
---@param view tributary.View
---@return tributary.Sight
local function sight_of(key, view)
  local sight = {
    etag = view.etag,
    header = view.header,
    content_type = view.content_type,
    damage = view.damage,
  }
  if view.state then
    sight.schema, sight.bytes, sight.damage = view.state.schema, StateType.expand(key, view.state)
  end
  return sight
end

---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param options tributary.CallOptions
---@return tributary.Sight? sight, string? message, tributary.Failure? failure
function untyped.look(store, key, options)
  local call, entity = Call.begin(options), Entity.new(store, key)
  local view, failure = entity:read(call, { to_replace = true }) ---@type any, tributary.Failure?
  if view and view.pending then
    local etag = view.etag
    view, failure = recovery.read_committed(call, entity, {})
    view = view and tables.merge(view, { etag = etag })
  end
  return failures.result(view and sight_of(key, view) or nil, failure)
end

---@param store tributary.Store
---@param envelope tributary.Envelope with its key
---@return tributary.Sight
function untyped.sight(store, envelope)
  local view, damage = Entity.new(store, envelope.key):view_of(envelope)
  return sight_of(envelope.key, view or { etag = envelope.etag, damage = damage })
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
---@return tributary.BackupSight? backup, string? message, tributary.Failure? failure
function untyped.backup(store, stream, time, options)
  local key = stream:at(0)
  local backup, failure = Backups.read(Call.begin(options), Entity.new(store, key), time)
  return failures.result(
    backup and tables.merge(sight_of(key, { state = backup.state }), backup),
    failure
  )
end

---A change to the record that `sight` shows. Its timeout starts once a holder has had time to answer.
---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param sight tributary.Sight
---@param options { timeout: number, content_type?: string }
---@return tributary.Call, tributary.Entity, tributary.ReplacementTerms
local function begin(store, key, sight, options)
  local claim, state_type = sight.header and sight.header.lease, StateType.any(store, false)
  local content_type = options.content_type
    or not sight.header and sight.content_type
    or "application/json"
  return Call.begin({ timeout = options.timeout + (claim and claim.duration or 0) }),
    Entity.new(store, key, content_type),
    { state_type = state_type, backups = Backups.new(state_type) }
end

---@class tributary.Outcome
---@field old tributary.Sight what was replaced, as a holder had left it
---@field new tributary.Sight
---@field undo integer? the time of a backup of the old state

---@param key tributary.SnapshotKey
---@param replacement tributary.Replacement|false|nil
---@param failure tributary.Failure?
---@return tributary.Outcome|false|nil outcome, string? message, tributary.Failure? failure
local function outcome_of(key, replacement, failure)
  return failures.result(replacement and {
    old = sight_of(key, replacement.old),
    new = sight_of(key, replacement.new),
    undo = replacement.undo,
  }, failure)
end

---Replaces the state with what `fn` makes of it. It keeps the header, the schema and the compression.
---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param sight tributary.Sight from `look`
---@param options { timeout: number, content_type?: string }
---@param fn fun(current: tributary.Sight): string|false|nil, tributary.Failure? false to leave it
---@return tributary.Outcome|false|nil outcome, string? message, tributary.Failure? failure
function untyped.replace_state(store, key, sight, options, fn)
  local call, entity, terms = begin(store, key, sight, options)
  return outcome_of(
    key,
    changes.replace_state(call, entity, terms, function(view)
      local bytes, failure = fn(sight_of(key, view))
      if not bytes then
        return bytes, --[[@as false|nil]]
          failure
      end
      local state =
        tables.merge(view.state or { schema = 1 }, { bytes = bytes, encoding = core.frame.PLAIN })
      if view.state and view.state.encoding ~= core.frame.PLAIN then
        state.bytes, state.encoding = assert(core.frame.compress(bytes)), core.frame.ZSTD
      end
      return state
    end)
  )
end

---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param sight tributary.Sight from `look`
---@param backup tributary.Backup
---@param options { timeout: number }
---@return tributary.Outcome|false|nil outcome, string? message, tributary.Failure? failure
function untyped.restore(store, key, sight, backup, options)
  local call, entity, terms = begin(store, key, sight, options)
  return outcome_of(key, changes.restore(call, entity, terms, backup))
end

---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param data string a bare payload, or a frame
---@param content_type string?
---@return tributary.Envelope envelope, tributary.Sight sight of it
function untyped.envelope(store, key, data, content_type)
  local envelope = {
    data = data,
    data_content_type = content_type
      or core.frame.is_one(data) and Entity.FRAME_TYPE
      or "application/json",
  }
  envelope.key = key
  local sight = untyped.sight(store, envelope)
  sight.schema = sight.header and sight.schema or nil -- a bare state takes that of the one it replaces
  return envelope, sight
end

---Stores an envelope as it is, where there is no record.
---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param envelope tributary.Envelope
---@param options tributary.CallOptions
---@return string? etag, string? message, tributary.Failure? failure
function untyped.create(store, key, envelope, options)
  return failures.result(
    changes.write_record(Call.begin(options), Entity.new(store, key), envelope)
  )
end

---A later copy of the same record, as in a backup, has the lease and the trades of its source. Nobody here
---would answer for those.
---@param old tributary.Header?
---@param new tributary.Header?
---@return boolean
local function is_in_play(old, new)
  if not old or not (old.lease or old.pending or old.marks or old.mail) then
    return false
  end
  local fate = new and new.life == old.life and headers.fate(new, old)
  return fate ~= "applied" and fate ~= "unknown"
end

---Stores an envelope as it is, in place of the whole record.
---@param store tributary.Store
---@param key tributary.SnapshotKey
---@param sight tributary.Sight from `look`
---@param envelope tributary.Envelope
---@param options { timeout: number }
---@param check? fun(current: tributary.Sight): tributary.Failure? may refuse what a holder has left
---@return string? etag, string? message, tributary.Failure? failure
function untyped.overwrite(store, key, sight, envelope, options, check)
  local call, entity, terms = begin(store, key, sight, options)
  if not is_in_play(sight.header, untyped.sight(store, envelope).header) then
    return failures.result(changes.write_record(call, entity, envelope, sight.etag))
  end
  return failures.result(
    changes.replace_record(call, terms.state_type, entity, envelope, check and function(view)
      return check(sight_of(key, view))
    end)
  )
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
    changes.send(call, changes.new_outbox(), entity, value, operation_id)
  )
end

---@param store tributary.Store
---@param stream tributary.StreamKey
---@param options { timeout: number, on_corrupt: function? }
---@return integer? removed, string? message, tributary.Failure? failure
function untyped.erase(store, stream, options)
  return failures.result(
    changes.erase(Call.begin({ timeout = options.timeout }), store, stream, options.on_corrupt)
  )
end

---Removes one snapshot, unless it has been written since it was listed, or is held.
---@param store tributary.Store
---@param entry tributary.Entry
---@param options tributary.CallOptions
---@return integer|false|nil removed, string? message, tributary.Failure? failure
function untyped.delete_if_idle(store, entry, options)
  return failures.result(
    changes.delete(Call.begin(options), Entity.new(store, entry.key), { if_idle = entry.etag })
  )
end

---@param store tributary.Store
---@param highest tributary.SnapshotKey
---@param moduli integer[]
---@param options table as for a store's `prune`
---@return integer[]? versions, string? message, tributary.Failure? failure
function untyped.prune(store, highest, moduli, options)
  return failures.result(
    changes.prune(Call.begin({ timeout = options.timeout }), store, highest, moduli, options)
  )
end

return untyped
